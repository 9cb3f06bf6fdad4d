//! Atoms, what is known of them along each path, and the bounds of forms that follow.
//!
//! A fact is a form that is not negative. Adding any positive multiple of one to a form cannot lower
//! it, so the search for a good bound may try what it likes: every result is a true bound.

use std::ops::Range;

use smallvec::SmallVec;

use super::Cause;
use super::form::{AtomId, Form, gcd};
use super::truth::{Test, Truth};
use crate::analysis::budget::Budget;

/// How many of a path's latest facts are looked at.
const MAX_FACTS: usize = 32;
/// How many of those are tried in each step of a bound.
const MAX_TRIED: usize = 10;
/// How many facts one bound may combine.
const MAX_STEPS: usize = 6;
/// How deeply an atom's range is worked out again from what it was made of.
const MAX_DEPTH: u32 = 3;

/// The facts that hold on a path. Those of its parent hold too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FormId(u32);

#[derive(Clone, Copy)]
pub(super) struct Step {
    parent: Path,
    /// The parent, or the one before it if this fact says all that the parent's does.
    earlier: Path,
    pub fact: FormId,
    /// The fact says only that the form is not zero. Such a fact is good for guesses alone.
    pub is_hint: bool,
    /// Summaries of the atoms in this fact, and in all the path's.
    own: u64,
    all: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Definition {
    Free,
    /// A thread's or a block's index.
    Index,
    /// An address divided by [`ALIGNMENT`](super::ALIGNMENT): of a binding, or else of the variables.
    Base(Option<usize>),
    /// Stands for a value that a loop carries, while a guess is made at how that changes.
    Placeholder,
    /// `dividend = by × atom + remainder`.
    Quotient {
        dividend: FormId,
        by: i64,
        remainder: FormId,
    },
    Remainder {
        dividend: FormId,
        by: i64,
    },
    Product(FormId, FormId),
    /// 1 where this holds, and else 0.
    Flag(Truth),
}

#[derive(Clone)]
pub(super) struct Atom {
    pub low: i64,
    pub high: i64,
    /// The bits that may be set in it.
    pub ones: u64,
    pub definition: Definition,
    /// Its range holds only on this path, and on those that follow from it.
    pub born: Path,
    /// A summary of itself and of what it was made from.
    support: u64,
    /// Facts that hold wherever it exists.
    facts: Range<u32>,
    /// A fact about the indices. Taking apart the threads for which it holds would pin this atom down.
    pub split: Option<FormId>,
    pub cause: Option<Cause>,
    narrowed: Option<(Path, i64, i64)>,
}

pub(super) struct Solver {
    pub atoms: Vec<Atom>,
    forms: Vec<Form>,
    steps: Vec<Step>,
    pub tests: Vec<Test>,
    /// The latest quotients and remainders, so that the same division gives the same atom.
    pub divisions: Vec<AtomId>,
    /// Where the thread is.
    pub path: Path,
    pub stmt: usize,
    /// Whether results serve only as guesses, so that placeholders are taken never to wrap.
    pub is_guessing: bool,
    pub budget: Budget,
    recent: SmallVec<[(Path, Form, i128, i128); 4]>,
}

impl Solver {
    pub fn new(budget: Budget) -> Self {
        let root = Step { parent: Path(0), earlier: Path(0), fact: FormId(0), is_hint: true, own: 0, all: 0 };
        let (mut forms, mut steps) = (Vec::with_capacity(64), Vec::with_capacity(64));
        forms.push(Form::default());
        steps.push(root);
        Self {
            atoms: Vec::with_capacity(64),
            forms,
            steps,
            tests: Test::constants(),
            divisions: Vec::new(),
            path: Path(0),
            stmt: 0,
            is_guessing: false,
            budget,
            recent: SmallVec::new(),
        }
    }

    pub fn keep(&mut self, form: Form) -> FormId {
        self.forms.push(form);
        FormId(self.forms.len() as u32 - 1)
    }

    pub fn form(&self, id: FormId) -> &Form {
        &self.forms[id.0 as usize]
    }

    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id.0 as usize]
    }

    /// A new atom in a range, which inherits from the forms that it is made of.
    pub fn new_atom(&mut self, low: i64, high: i64, definition: Definition, sources: &[&Form]) -> AtomId {
        let id = AtomId(self.atoms.len() as u32);
        let (mut support, mut split, mut cause) = (id.bit(), None, None);
        for source in sources.iter().flat_map(|form| form.atoms()).map(|atom| self.atom(*atom)) {
            support |= source.support;
            (split, cause) = (split.or(source.split), cause.or(source.cause));
        }
        if matches!(definition, Definition::Free | Definition::Flag(_)) {
            support = id.bit();
        }
        let (ones, born, facts) = (u64::MAX, self.path, 0..0);
        self.atoms.push(Atom {
            low,
            high,
            ones,
            definition,
            born,
            support,
            facts,
            split,
            cause,
            narrowed: None,
        });
        id
    }

    /// Some number in a range.
    pub fn between(&mut self, low: i64, high: i64, sources: &[&Form]) -> Form {
        if low >= high {
            return low.into();
        }
        Form::term(1, self.new_atom(low, high, Definition::Free, sources), 0)
    }

    /// The atom in a form that [`Self::between`] has just given, unless that is a constant.
    pub fn newest(&mut self, form: &Form) -> Option<&mut Atom> {
        self.atoms.get_mut(form.atoms().last()?.0 as usize)
    }

    /// Says why the atom that was just made for `form` is uncertain, unless it knows a deeper reason.
    pub fn blame(&mut self, form: Form, cause: fn(usize) -> Cause) -> Form {
        let cause = cause(self.stmt);
        self.newest(&form).map(|atom| atom.cause.get_or_insert(cause));
        form
    }

    /// Gives the atom that was just made for `form` its facts.
    pub fn define(&mut self, form: &Form, facts: [Option<Form>; 2]) {
        let first = self.forms.len() as u32;
        self.forms.extend(facts.into_iter().flatten());
        let support = self.forms[first as usize..].iter().fold(0, |bits, fact| bits | fact.summary());
        let facts = first..self.forms.len() as u32;
        if let Some(atom) = self.newest(form) {
            (atom.facts, atom.support) = (facts, atom.support | support);
        }
    }

    /// The split that would decide whether `fact` holds.
    pub fn split_for(&mut self, fact: &Form) -> Option<FormId> {
        if fact.len() > 0 && fact.atoms().iter().all(|atom| self.atom(*atom).definition == Definition::Index)
        {
            return Some(self.keep(*fact));
        }
        fact.atoms().iter().find_map(|atom| self.atom(*atom).split)
    }

    pub fn extend(&mut self, path: Path, fact: Form, is_hint: bool) -> Path {
        let own = if is_hint { 0 } else { fact.summary() };
        let last = self.steps[path.0 as usize];
        let old = self.form(last.fact);
        let is_stronger =
            !is_hint && old.has_terms_of(&fact) && fact.constant <= old.constant && !last.is_hint;
        let (all, earlier, fact) =
            (own | last.all, if is_stronger { last.earlier } else { path }, self.keep(fact));
        self.steps.push(Step { parent: path, earlier, fact, is_hint, own, all });
        Path(self.steps.len() as u32 - 1)
    }

    /// The latest steps of `path` that come after `start`, newest first.
    pub fn steps_since(&self, start: Path, path: Path) -> impl Iterator<Item = &Step> {
        let paths = std::iter::successors(Some(path), |path| Some(self.steps[path.0 as usize].earlier));
        paths.take_while(move |path| *path > start).take(MAX_FACTS).map(|path| &self.steps[path.0 as usize])
    }

    /// What two paths have in common.
    pub fn common(&mut self, mut a: Path, mut b: Path) -> Path {
        while a != b && self.budget.spend(1).is_some() {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.steps[later.0 as usize].parent;
        }
        if a == b { a } else { Path(0) }
    }

    /// The bounds that a form has on every path.
    pub fn loose_bounds(&self, form: &Form) -> (i128, i128) {
        form.terms().fold((form.constant.into(), form.constant.into()), |(low, high), (atom, factor)| {
            let ends = [self.atom(atom).low, self.atom(atom).high].map(|end| product(end, factor));
            (low - raised(-ends[usize::from(factor < 0)]), high + raised(ends[usize::from(factor > 0)]))
        })
    }

    /// The least and greatest values of a form on the current path.
    pub fn bounds(&mut self, form: &Form) -> (i128, i128) {
        self.bounds_on(form, self.path, 0)
    }

    pub fn bounds_on(&mut self, form: &Form, path: Path, depth: u32) -> (i128, i128) {
        let all = self.steps[path.0 as usize].all;
        let is_plain = |atom: &Atom| atom.support & all == 0 && (atom.facts.is_empty() || form.len() == 1);
        if form.atoms().iter().all(|atom| is_plain(self.atom(*atom))) {
            return self.loose_bounds(form);
        }
        // Unrolled code asks about one sum again and again, with other constants.
        let known = self.recent.iter().find(|(other, terms, ..)| *other == path && terms.has_terms_of(form));
        let (low, high) = known.map(|&(_, _, low, high)| (low, high)).unwrap_or_else(|| {
            let terms = form.map(0, |_, factor| factor);
            let high = self.upper(&terms, path, depth);
            let low = terms.times(-1).map_or(-2 * UNBOUNDED, |negated| -self.upper(&negated, path, depth));
            self.recent.truncate(3);
            self.recent.insert(0, (path, terms, low.min(high), high));
            (low.min(high), high)
        });
        (low + i128::from(form.constant), high + i128::from(form.constant))
    }

    /// A number that the form does not exceed on the path.
    pub fn upper(&mut self, form: &Form, path: Path, depth: u32) -> i128 {
        let mut best = self.corner(form, path, depth);
        let (mut current, mut scale) = (*form, 1);
        for _ in 0..MAX_STEPS {
            let (summary, mut better) = (current.summary(), None);
            let related = |step: &&Step| step.own & summary != 0 && self.form(step.fact).len() > 1;
            let mut facts: SmallVec<[FormId; 16]> =
                self.steps_since(Path(0), path).filter(related).map(|step| step.fact).collect();
            // Those between the first guards and the latest branches are mostly of loops that have ended.
            if facts.len() > MAX_TRIED {
                facts.drain(MAX_TRIED / 2..facts.len() - MAX_TRIED / 2);
            }
            facts.extend(current.atoms().iter().flat_map(|atom| self.atom(*atom).facts.clone().map(FormId)));
            for fact in facts {
                let (fact, mut tried) = (*self.form(fact), (0, 0));
                for (atom, theirs) in fact.terms() {
                    let own = current.factor(atom);
                    if own.signum() * theirs.signum() >= 0 || self.budget.spend(4).is_none() {
                        continue;
                    }
                    let (own, theirs) = (own.unsigned_abs(), theirs.unsigned_abs());
                    let common = gcd(theirs, own);
                    let weights = ((theirs / common) as i64, (own / common) as i64);
                    if std::mem::replace(&mut tried, weights) != weights
                        && weights.0.min(weights.1) > 0
                        && let Some(scale) = weights.0.checked_mul(scale)
                        && let Some(next) = current.mix(weights.0, &fact, weights.1)
                        && let corner @ ..UNBOUNDED = self.corner(&next, path, depth)
                        && let bound = floor(corner, scale)
                        && bound < best
                    {
                        (best, better) = (bound, Some((next, scale)));
                    }
                }
            }
            let Some(next) = better.filter(|(next, _)| next.len() > 0) else { break };
            (current, scale) = next;
        }
        match i64::try_from(form.step()) {
            Ok(step @ 2..) if best.abs() < UNBOUNDED => {
                floor(best - i128::from(form.constant), step) * i128::from(step) + i128::from(form.constant)
            }
            _ => best,
        }
    }

    /// The form's greatest value if its atoms were independent.
    fn corner(&mut self, form: &Form, path: Path, depth: u32) -> i128 {
        form.terms().fold(form.constant.into(), |total, (atom, factor)| {
            let (low, high) = self.range(atom, path, depth);
            total + raised(product(if factor < 0 { low } else { high }, factor))
        })
    }

    /// An atom's own range on a path.
    pub fn range(&mut self, id: AtomId, path: Path, depth: u32) -> (i64, i64) {
        let atom = self.atom(id);
        match atom.narrowed {
            _ if atom.support & self.steps[path.0 as usize].all == 0 => return (atom.low, atom.high),
            Some((other, low, high)) if other == path => return (low, high),
            _ => {}
        }
        let (mut low, mut high) = (i128::from(atom.low), i128::from(atom.high));
        let (mut looked, mut has_news) = (1, false);
        for step in self.steps_since(atom.born, path) {
            (looked, has_news) = (looked + 1, has_news || step.own & atom.support != 0);
            if step.own & id.bit() != 0 {
                let fact = self.form(step.fact);
                match (fact.factor(id), self.loose_bounds(&fact.without(id)).1) {
                    (0 | i64::MIN, _) | (_, UNBOUNDED..) => {}
                    (factor @ 1.., rest) => low = low.max(-floor(rest, factor)),
                    (factor, rest) => high = high.min(floor(rest, -factor)),
                }
            }
        }
        let definition = atom.definition;
        if self.budget.spend(looked).is_some() && has_news && depth < MAX_DEPTH {
            let (least, most) = self.recomputed(definition, path, depth + 1).unwrap_or((low, high));
            (low, high) = (low.max(least), high.min(most));
        }
        // An empty range means that no thread takes the path, and then any answer is right.
        let atom = &mut self.atoms[id.0 as usize];
        let low = low.min(atom.high.into()) as i64;
        let high = high.max(low.into()) as i64;
        atom.narrowed = Some((path, low, high));
        (low, high)
    }

    fn recomputed(&mut self, definition: Definition, path: Path, depth: u32) -> Option<(i128, i128)> {
        let mut bounds = |id: FormId| {
            let (low, high) = self.bounds_on(&{ *self.form(id) }, path, depth);
            Some((i64::try_from(low).ok()?, i64::try_from(high).ok()?))
        };
        let (low, high) = match definition {
            Definition::Quotient { dividend, by, .. } => {
                bounds(dividend).map(|(low, high)| (low.div_euclid(by), high.div_euclid(by)))?
            }
            Definition::Remainder { dividend, by } => bounds(dividend)
                .filter(|(low, high)| low.div_euclid(by) == high.div_euclid(by))
                .map(|(low, high)| (low.rem_euclid(by), high.rem_euclid(by)))?,
            Definition::Product(a, b) => return Some(product_range(bounds(a)?, bounds(b)?)),
            _ => return None,
        };
        Some((low.into(), high.into()))
    }
}

/// An upper bound of this or more says nothing.
const UNBOUNDED: i128 = 1 << 110;

fn product(a: i64, b: i64) -> i128 {
    i128::from(a) * i128::from(b)
}

/// A term of an upper bound. Huge ones are raised, so that their sum neither overflows nor cancels.
fn raised(term: i128) -> i128 {
    const HUGE: i128 = 1 << 100;
    if term >= HUGE { 2 * UNBOUNDED } else { term.max(-HUGE) }
}

pub(super) fn floor(number: i128, by: i64) -> i128 {
    match i64::try_from(number) {
        _ if by == 1 => number,
        Ok(small) => small.div_euclid(by).into(),
        Err(_) => number.div_euclid(by.into()),
    }
}

pub(super) fn product_range(a: (i64, i64), b: (i64, i64)) -> (i128, i128) {
    let corners = [product(a.0, b.0), product(a.0, b.1), product(a.1, b.0), product(a.1, b.1)];
    corners
        .into_iter()
        .fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}
