//! Finds the one kernel or variable that a name means.

use warpbox_device::{Code, Result};

/// How many names an error lists.
const LISTED: usize = 12;

/// The symbol of the one kernel that is found by `spelled`. Errors call it `name`.
#[doc(hidden)]
pub fn only_kernel<'a>(ptx: &'a warpbox_ptx::Module, name: &str, spelled: &str) -> Result<&'a str> {
    only("kernel", name, &ptx.find_kernels(spelled), |symbol| symbol, ptx.kernel_names())
}

/// The one thing that a name means, or an error that lists what it could have meant.
pub(crate) fn only<'a, T: Copy>(
    what: &str,
    name: &str,
    found: &[T],
    symbol: impl Fn(T) -> &'a str,
    all: impl Iterator<Item = &'a str>,
) -> Result<T> {
    let list = |names: &mut dyn Iterator<Item = String>| {
        let mut listed: Vec<String> = names.take(LISTED).map(|name| format!("`{name:.200}`")).collect();
        if names.next().is_some() {
            listed.push("…".into());
        }
        if listed.is_empty() { "none".into() } else { listed.join(", ") }
    };
    let name: String = name.escape_debug().take(200).collect();
    match found {
        [one] => Ok(*one),
        [] => {
            let all = list(&mut all.map(warpbox_ptx::display_name));
            Err(Code::NotFound.because(format!("the module has no {what} `{name}`; it has {all}")))
        }
        _ => {
            let choices = list(&mut found.iter().map(|item| symbol(*item).into()));
            Err(Code::InvalidArgument
                .because(format!("`{name}` could be more than one {what}; use one of {choices}")))
        }
    }
}
