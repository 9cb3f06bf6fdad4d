//! The compiled variants of one kernel: the *checked* one, which has every check, and a few *lean* ones, which
//! lack the checks that some launch's proof made needless.
//!
//! The invariant is that a launch runs a lean variant only if its own proof includes all of that variant's claims.
//!
//! The checked variant is made when the kernel is loaded. Lean ones are compiled in the background as launches call
//! for them, as in a tiered JIT compiler, and later launches pick them up.

use std::sync::Arc;

use parking_lot::Mutex;
use warpbox_compile::{Job, Owner, Ticket};
use warpbox_ptx::{Claims, Valid};

use crate::{Launch, Result, Rewritten, Variant};

/// The most lean variants of one kernel. Each costs a compilation, and counts towards its tenant's `code-memory`.
const MAX_LEAN: usize = 4;

/// Makes a device's code for a variant. Its second argument says whether anything waits for that.
type Build<T> = Arc<dyn Fn(Rewritten, bool) -> Result<T> + Send + Sync>;

/// Lean variants are made in the compilers' queue, for the owner of the checked one. That work stops when this is
/// dropped.
pub struct Variants<T> {
    checked: Arc<T>,
    /// The leanest first.
    lean: Mutex<Vec<Arc<T>>>,
    /// One for each variant that has been tried unasked, with those that failed.
    unasked: Mutex<Vec<Ticket<()>>>,
    owner: Arc<dyn Owner>,
    build: Build<T>,
}

impl<T: AsRef<Rewritten> + Send + Sync + 'static> Variants<T> {
    /// Blocks while the checked variant is made, as part of the current job.
    pub fn new(
        valid: Arc<Valid>,
        build: impl Fn(Rewritten, bool) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let checked = Rewritten::build(valid, Claims::default(), |rewritten| build(rewritten, true))?;
        Ok(Self {
            checked: Arc::new(checked),
            lean: Mutex::default(),
            unasked: Mutex::default(),
            owner: Job::current().owner().clone(),
            build: Arc::new(build),
        })
    }

    /// A set with the checked variant and this one.
    fn with_only(&self, variant: Arc<T>) -> Self {
        Self {
            checked: self.checked.clone(),
            lean: Mutex::new(vec![variant]),
            unasked: Mutex::default(),
            owner: self.owner.clone(),
            build: self.build.clone(),
        }
    }

    pub fn checked(&self) -> &Rewritten {
        (*self.checked).as_ref()
    }

    /// The leanest variant that is ready and may run this launch.
    pub fn choose(&self, launch: &Launch) -> Arc<T> {
        let suits = |variant: &&Arc<T>| launch.proof.claims.include(&(***variant).as_ref().claims);
        if launch.variant != Variant::Checked
            && let Some(variant) = self.lean.lock().iter().find(suits)
        {
            return variant.clone();
        }
        self.checked.clone()
    }

    fn find_exact(&self, claims: &Claims) -> Option<Arc<T>> {
        let lean = self.lean.lock();
        lean.iter().chain([&self.checked]).find(|variant| (***variant).as_ref().claims == *claims).cloned()
    }

    /// The work of making a variant and adding it. It does not keep the set alive.
    fn compile_job(
        self: &Arc<Self>,
        claims: Claims,
        is_awaited: bool,
    ) -> impl FnOnce() -> Result<Arc<T>> + Send + use<T> {
        let set = Arc::downgrade(self);
        let valid = self.checked().valid.clone();
        let build = self.build.clone();
        move || {
            let variant =
                Arc::new(Rewritten::build(valid, claims, |rewritten| build(rewritten, is_awaited))?);
            let set = set.upgrade().ok_or(warpbox_compile::Error::Abandoned)?;
            let mut lean = set.lean.lock();
            lean.truncate(MAX_LEAN - 1);
            lean.push(variant.clone());
            lean.sort_by_key(|variant| std::cmp::Reverse((**variant).as_ref().claims.count()));
            Ok(variant)
        }
    }

    /// Starts to make the variant that suits a launch best, if that is worth it.
    pub fn improve_for(self: &Arc<Self>, launch: &Launch) {
        if launch.variant != Variant::Auto || launch.is_brief {
            return;
        }
        let mut unasked = self.unasked.lock();
        if unasked.len() >= MAX_LEAN
            || unasked.last().is_some_and(|ticket| !ticket.is_over())
            || self.find_exact(&launch.proof.claims).is_some()
        {
            return;
        }
        let add = self.compile_job(launch.proof.claims.clone(), false);
        let work = move || {
            if let Err(error) = add() {
                tracing::debug!("a kernel keeps its checks: {}", error.message());
            }
        };
        if let Some(ticket) = warpbox_compile::submit_unasked(self.owner.clone(), work) {
            unasked.push(ticket);
        }
    }

    /// Whether a lean variant is on its way.
    pub fn is_improving(&self) -> bool {
        self.unasked.lock().last().is_some_and(|ticket| !ticket.is_over())
    }

    /// A set that has the variant for exactly these claims, and never loses it.
    pub async fn pin(self: Arc<Self>, claims: &Claims) -> Result<Self> {
        let variant = match self.find_exact(claims) {
            Some(variant) => variant,
            None => {
                let ticket =
                    warpbox_compile::submit(self.owner.clone(), self.compile_job(claims.clone(), true));
                ticket.wait().await??
            }
        };
        Ok(self.with_only(variant))
    }
}
