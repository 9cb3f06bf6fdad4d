//! Loaded modules: their kernels, and their own copy of their variables.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::OnceCell;
use warpbox_compile::{Architecture, Key};
use warpbox_device::{Code, Error, Result};
use warpbox_ptx::{Diagnostic, Source, Unguarded, Valid};

use crate::account::Account;
use crate::context::{Context, in_background};
use crate::launch::{Fallback, Instance, Prepared};
use crate::library::ModuleCode;
use crate::{Buffer, CudaOptions, DeviceLimits, Kernel};

/// How many names an error lists.
const LISTED: usize = 12;
/// The first capability with instructions that later ones lack.
const FIRST_SPECIFIC: u32 = 90;

/// A clone is the same module, with the same variables.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub context: Context,
    code: Arc<ModuleCode>,
    /// The hidden buffer of its variables, if it has any.
    pub data: Option<Buffer>,
    /// Made before the first of its kernels that runs as written is handed out.
    pub instance: OnceCell<Instance>,
    _place: Place,
}

/// One of the modules that a tenant may have.
struct Place(Arc<Account>);

impl Place {
    fn take(account: &Arc<Account>) -> Result<Self> {
        let limit = account.limits.modules;
        account.share.modules.try_update(SeqCst, SeqCst, |count| (count < limit).then_some(count + 1)).map_err(|_| {
            let message = format!("{limit} modules are loaded, which is the limit (`modules`); drop some, with their kernels");
            Code::QuotaExceeded.because(message).with("limit", "modules")
        })?;
        Ok(Self(account.clone()))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.share.modules.fetch_sub(1, SeqCst);
    }
}

#[doc(hidden)]
pub fn compile_error(error: warpbox_compile::Error) -> Error {
    match error {
        warpbox_compile::Error::Invalid(message) => Code::InvalidArgument.because(message),
        warpbox_compile::Error::Failed(message) => Code::CompileFailed.because(message),
        warpbox_compile::Error::Unavailable(message) => Code::Unsupported.because(message),
    }
}

impl Module {
    pub(crate) async fn from_ptx(context: &Context, name: &str, ptx: &str) -> Result<Self> {
        context.account.limits.check_ptx_size(ptx.len() as u64)?;
        let (place, key) =
            (Place::take(&context.account)?, Key::new(&[b"ptx", name.as_bytes(), ptx.as_bytes()]));
        let make = async { parse(context, Source::new(name, ptx), Vec::new()).await };
        Self::load(context, place, key, make).await
    }

    /// For a borrower, which has the variables among its own buffers.
    pub(crate) async fn in_realm(context: &Context, name: &str, ptx: &str, realm: u128) -> Result<Self> {
        let (place, library) = (Place::take(&context.account)?, &context.engine.library);
        let key = Key::new(&[b"lent", &realm.to_le_bytes(), name.as_bytes(), ptx.as_bytes()]);
        let code = match library.find(&key) {
            Some(code) => code,
            None => {
                library.keep(key, parse(context, Source::in_realm(name, ptx, Some(realm)), Vec::new()).await?)
            }
        };
        let (context, instance) = (context.clone(), OnceCell::new());
        Ok(Self(Arc::new(Loaded { context, code, data: None, instance, _place: place })))
    }

    pub(crate) fn data_bytes(&self) -> u64 {
        self.0.code.ptx.data_bytes()
    }

    pub(crate) async fn from_cuda(
        context: &Context,
        name: &str,
        source: &str,
        options: CudaOptions,
    ) -> Result<Self> {
        let limits = &context.account.limits;
        limits.check_cuda_size(options.texts().chain([source]).map(|text| text.len() as u64).sum())?;
        let place = Place::take(&context.account)?;
        let key = Key::new(&[b"cuda", name.as_bytes(), source.as_bytes(), format!("{options:?}").as_bytes()]);
        let make = async {
            let (compiler, target) = (context.engine.compiler.clone(), architecture(context));
            let (file, source, spellings) =
                (name.to_owned(), source.to_owned(), options.instantiations.clone());
            let compile = move || compiler.compile(&file, &source, &options, target).map_err(compile_error);
            let compiled = in_background(compile).await?;
            limits.check_ptx_size(compiled.ptx.len() as u64)?;
            let instantiations = spellings.into_iter().zip(compiled.symbols).collect();
            parse(context, Source::new(&format!("{name}.ptx"), compiled.ptx), instantiations).await
        };
        Self::load(context, place, key, make).await
    }

    async fn load(
        context: &Context,
        place: Place,
        key: Key,
        make: impl Future<Output = Result<ModuleCode>>,
    ) -> Result<Self> {
        let library = &context.engine.library;
        let code = match library.find(&key) {
            Some(code) => code,
            None => library.keep(key, make.await?),
        };
        context.account.limits.check_ptx_size(code.ptx_bytes)?;
        let mut data = None;
        if !code.ptx.variables().is_empty() {
            let buffer = data.insert(Buffer::zeroed(context, code.ptx.data_bytes()).await?);
            for variable in code.ptx.variables() {
                buffer.write(variable.start, &variable.initial).await?;
            }
        }
        Ok(Self(Arc::new(Loaded {
            context: context.clone(),
            code,
            data,
            instance: OnceCell::new(),
            _place: place,
        })))
    }

    /// Their symbols, except that an instantiation goes by the name that it was asked for by.
    pub fn kernel_names(&self) -> Vec<String> {
        let spellings: HashMap<&str, &str> =
            self.0.code.instantiations.iter().map(|(name, symbol)| (&symbol[..], &name[..])).collect();
        self.0
            .code
            .ptx
            .kernel_names()
            .map(|symbol| spellings.get(symbol).copied().unwrap_or(symbol).to_owned())
            .collect()
    }

    /// Finds a kernel by its symbol, or by its C++ name where that is unambiguous, and makes it
    /// ready to launch. One that the guard refuses fails here, and the module's others still work; but in
    /// dedicated isolation it runs as written.
    pub async fn kernel(&self, name: &str) -> Result<Kernel> {
        let Loaded { context, code, .. } = &*self.0;
        let key = (code.symbol(name)?, context.account.limits.local_memory);
        let known = code.kernels.lock().get(&key).cloned();
        let prepared = match known {
            Some(prepared) => prepared,
            None => self.prepare(key).await?,
        };
        if let Some((refused, fallback)) = prepared.refused.as_ref().zip(code.fallback.as_ref()) {
            let instance = self.0.instance.get_or_try_init(|| fallback.instantiate(context)).await;
            let program = instance.and_then(|instance| instance.program(refused, 0));
            program.map_err(|error| refused.explain(prepared.name(), &error))?;
        }
        Ok(Kernel { module: self.clone(), prepared })
    }

    async fn prepare(&self, key: (String, u32)) -> Result<Arc<Prepared>> {
        let Loaded { context, code, .. } = &*self.0;
        let (own, (entry, local_bytes)) = (code.clone(), key.clone());
        let validate = move || Ok(own.ptx.link(&entry).and_then(|kernel| Valid::new(kernel, local_bytes)));
        let prepared = match (in_background(validate).await?, &code.fallback) {
            (Ok(valid), _) => Prepared::new(&context.engine, Arc::new(valid)).await?,
            (Err(refusal), Some(fallback)) => fallback.prepare(&key.0, &refusal).await?,
            (Err(refusal), None) => {
                return Err(Error::from_diagnostic(&refusal, code.ptx.source()).with("kernel", &key.0));
            }
        };
        let prepared = code.kernels.lock().entry(key).or_insert(Arc::new(prepared)).clone();
        context.engine.library.trim();
        Ok(prepared)
    }

    /// A `__device__` or `__constant__` variable.
    pub fn variable(&self, name: &str) -> Result<Buffer> {
        let (ptx, data) = (&self.0.code.ptx, &self.0.data);
        let all = ptx.variables().iter().map(|variable| variable.symbol.as_str());
        let variable = only("variable", name, &ptx.find_variables(name), |variable| &variable.symbol, all)?;
        data.as_ref()
            .expect("a module with variables has a buffer for them")
            .slice(variable.start, variable.size)
    }
}

/// What CUDA C++ is compiled for.
fn architecture(context: &Context) -> Architecture {
    let capability = DeviceLimits::of(context).compute_capability;
    let are_alike = context.engine.devices.iter().all(|device| device.info().capability == capability);
    Architecture { capability, is_specific: capability >= FIRST_SPECIFIC && are_alike }
}

async fn parse(
    context: &Context,
    source: Arc<Source>,
    instantiations: Vec<(String, String)>,
) -> Result<ModuleCode> {
    let ptx_bytes = source.text().len() as u64;
    let fallback = Fallback::new(&context.engine, &source);
    let may_run_as_written = fallback.is_some();
    let parse = move || {
        let outline = |error: Diagnostic| match may_run_as_written {
            true => Ok(Unguarded::scan(&source)?.into_refused(&error)),
            false => Err(error),
        };
        warpbox_ptx::Module::parse(&source)
            .or_else(outline)
            .map_err(|error| Error::from_diagnostic(&error, &source))
    };
    let ptx = in_background(parse).await?;
    Ok(ModuleCode {
        ptx,
        ptx_bytes,
        instantiations,
        symbols: Default::default(),
        kernels: Default::default(),
        fallback,
    })
}

/// The symbol of the one kernel that is found by `spelled`. Errors call it `name`.
#[doc(hidden)]
pub fn only_kernel<'a>(ptx: &'a warpbox_ptx::Module, name: &str, spelled: &str) -> Result<&'a str> {
    only("kernel", name, &ptx.find_kernels(spelled), |symbol| symbol, ptx.kernel_names())
}

/// The one thing that a name means, or an error that lists what it could have meant.
fn only<'a, T: Copy>(
    what: &str,
    name: &str,
    found: &[T],
    symbol: impl Fn(T) -> &'a str,
    all: impl Iterator<Item = &'a str>,
) -> Result<T> {
    let list = |names: &mut dyn Iterator<Item = String>| {
        let mut listed: Vec<String> = names.take(LISTED).map(|name| format!("`{name:.200}`")).collect();
        listed.extend(names.next().map(|_| "…".into()));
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
