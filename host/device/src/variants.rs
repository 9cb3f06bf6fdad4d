//! A kernel's checked variant, and the few lean ones that its launches have earned.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use warpbox_ptx::{Claims, Valid};

use crate::{Launch, Result, Rewritten, in_background};

/// The most lean variants of one kernel.
const MAX_LEAN: usize = 4;
/// The most that are being made at once, unasked, of all kernels.
const MAX_BUILDING: usize = 4;

static BUILDING: AtomicUsize = AtomicUsize::new(0);

/// Which code runs a launch. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variant {
    /// The leanest that is ready. Better ones are compiled in the background.
    #[default]
    Auto,
    /// The one with every check.
    Checked,
    /// The one without any check that the launch's proof makes needless. The launch waits for it.
    Lean,
}

impl std::str::FromStr for Variant {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "checked" => Ok(Self::Checked),
            "lean" => Ok(Self::Lean),
            _ => Err("expected `auto`, `checked` or `lean`"),
        }
    }
}

/// Makes a device's code for a variant. Its second argument says whether anything waits for that.
type Build<T> = Arc<dyn Fn(Rewritten, bool) -> Result<T> + Send + Sync>;

pub struct Variants<T> {
    checked: Arc<T>,
    /// The leanest first.
    lean: Mutex<Vec<Arc<T>>>,
    /// How many have been tried unasked, with those that failed.
    tried: AtomicUsize,
    is_improving: AtomicBool,
    build: Build<T>,
}

impl<T: AsRef<Rewritten> + Send + Sync + 'static> Variants<T> {
    /// Blocks while the checked variant is made.
    pub fn new(
        valid: Arc<Valid>,
        build: impl Fn(Rewritten, bool) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self::of(
            Arc::new(build(Rewritten::new(valid, Claims::default()), true)?),
            Vec::new(),
            Arc::new(build),
        ))
    }

    fn of(checked: Arc<T>, lean: Vec<Arc<T>>, build: Build<T>) -> Self {
        Self {
            checked,
            lean: Mutex::new(lean),
            tried: AtomicUsize::new(0),
            is_improving: AtomicBool::new(false),
            build,
        }
    }

    pub fn checked(&self) -> &Rewritten {
        (*self.checked).as_ref()
    }

    /// The leanest variant that is ready and may run this launch.
    pub fn choose(&self, launch: &Launch) -> Arc<T> {
        let suits = |variant: &&Arc<T>| launch.proof.claims.include(&(***variant).as_ref().claims);
        let lean = (launch.variant != Variant::Checked).then(|| self.lean.lock().iter().find(suits).cloned());
        lean.flatten().unwrap_or_else(|| self.checked.clone())
    }

    fn exactly(&self, claims: &Claims) -> Option<Arc<T>> {
        let lean = self.lean.lock();
        lean.iter().chain([&self.checked]).find(|variant| (***variant).as_ref().claims == *claims).cloned()
    }

    fn add(&self, claims: Claims, is_awaited: bool) -> Result<Arc<T>> {
        let variant =
            Arc::new((self.build)(Rewritten::new(self.checked().valid.clone(), claims), is_awaited)?);
        let mut lean = self.lean.lock();
        lean.truncate(MAX_LEAN - 1);
        lean.push(variant.clone());
        lean.sort_by_key(|variant| std::cmp::Reverse((**variant).as_ref().claims.count()));
        Ok(variant)
    }

    /// Starts to make the variant that suits a launch best, if that is worth it.
    pub fn improve_for(self: &Arc<Self>, launch: &Launch) {
        let take_turn = |count: usize| (count < MAX_BUILDING).then_some(count + 1);
        if launch.variant != Variant::Auto
            || launch.is_brief
            || self.is_improving()
            || self.tried.load(SeqCst) >= MAX_LEAN
            || self.exactly(&launch.proof.claims).is_some()
            || BUILDING.try_update(SeqCst, SeqCst, take_turn).is_err()
        {
            return;
        }
        self.tried.fetch_add(1, SeqCst);
        self.is_improving.store(true, SeqCst);
        let (turn, claims) = (Turn(self.clone()), launch.proof.claims.clone());
        in_background(move || {
            if let Err(error) = turn.0.add(claims, false) {
                tracing::debug!("a kernel keeps its checks: {}", error.message());
            }
            drop(turn);
        });
    }

    /// Whether a lean variant is on its way.
    pub fn is_improving(&self) -> bool {
        self.is_improving.load(SeqCst)
    }

    /// Gives `done` a set that has the variant for exactly these claims, and never loses it.
    pub fn pin(self: Arc<Self>, claims: &Claims, done: impl FnOnce(Result<Self>) + Send + 'static) {
        let pinned = |all: &Self, variant| Self::of(all.checked.clone(), vec![variant], all.build.clone());
        if let Some(variant) = self.exactly(claims) {
            return done(Ok(pinned(&self, variant)));
        }
        let claims = claims.clone();
        in_background(move || done(self.add(claims, true).map(|variant| pinned(&self, variant))));
    }
}

/// One of the variants that are being made, however that ends.
struct Turn<T>(Arc<Variants<T>>);

impl<T> Drop for Turn<T> {
    fn drop(&mut self) {
        self.0.is_improving.store(false, SeqCst);
        BUILDING.fetch_sub(1, SeqCst);
    }
}
