//! Linear forms: a constant, plus multiples of unknown integers called atoms.

/// A longer sum is replaced by its range.
const MAX_TERMS: usize = 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AtomId(pub u32);

impl AtomId {
    /// A bit that stands for it in a summary of a set. Atoms share bits.
    pub fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }
}

/// Terms are in order of their atoms, no factor is zero, and unused places are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Form {
    pub constant: i64,
    len: u32,
    atoms: [AtomId; MAX_TERMS],
    factors: [i64; MAX_TERMS],
}

pub(super) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 && a != 1 {
        (a, b) = (b, a % b);
    }
    a
}

/// The low `bits` of a number, as a signed one.
fn narrow(number: i64, bits: u32) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

impl From<i64> for Form {
    fn from(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }
}

impl Form {
    pub fn term(factor: i64, atom: AtomId, constant: i64) -> Self {
        let mut form = Self::from(constant);
        form.push(atom, factor);
        form
    }

    fn push(&mut self, atom: AtomId, factor: i64) -> Option<()> {
        if factor != 0 {
            *self.atoms.get_mut(self.len as usize)? = atom;
            self.factors[self.len as usize] = factor;
            self.len += 1;
        }
        Some(())
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn terms(&self) -> impl DoubleEndedIterator<Item = (AtomId, i64)> {
        self.atoms.iter().copied().zip(self.factors.iter().copied()).take(self.len())
    }

    pub fn atoms(&self) -> &[AtomId] {
        &self.atoms[..self.len()]
    }

    pub fn as_constant(&self) -> Option<i64> {
        (self.len == 0).then_some(self.constant)
    }

    pub fn factor(&self, atom: AtomId) -> i64 {
        self.terms().find(|(other, _)| *other == atom).map_or(0, |(_, factor)| factor)
    }

    pub fn summary(&self) -> u64 {
        self.atoms().iter().fold(0, |bits, atom| bits | atom.bit())
    }

    pub fn has_terms_of(&self, other: &Self) -> bool {
        self.len == other.len && self.terms().eq(other.terms())
    }

    /// What all its values differ by a multiple of. Zero for a constant.
    pub fn step(&self) -> u64 {
        self.terms().fold(0, |step, (_, factor)| gcd(factor.unsigned_abs(), step))
    }

    /// How many of its low bits the constant alone decides.
    pub fn known_bits(&self) -> u32 {
        self.terms().fold(0, |bits, (_, factor)| bits | factor).trailing_zeros()
    }

    pub fn is_multiple_of(&self, power_of_two: u32) -> bool {
        self.known_bits().min(self.constant.trailing_zeros()) >= power_of_two.trailing_zeros()
    }

    /// The same atoms with other factors, and another constant.
    pub fn map(&self, constant: i64, change: impl Fn(AtomId, i64) -> i64) -> Self {
        let mut form = Self::from(constant);
        self.terms().for_each(|(atom, factor)| _ = form.push(atom, change(atom, factor)));
        form
    }

    pub fn without(&self, atom: AtomId) -> Self {
        self.map(self.constant, |other, factor| if other == atom { 0 } else { factor })
    }

    #[inline(always)]
    fn merge(&self, other: &Self, mix: impl Fn(i64, i64) -> Option<i64>) -> Option<Self> {
        let (mut form, mut i, mut j) = (Self::from(mix(self.constant, other.constant)?), 0, 0);
        let atom = |form: &Self, index: usize| form.atoms().get(index).copied().unwrap_or(AtomId(u32::MAX));
        while i < self.len() || j < other.len() {
            let next = atom(self, i).min(atom(other, j));
            let take = |form: &Self, index: &mut usize| {
                let is_next = atom(form, *index) == next;
                *index += usize::from(is_next);
                if is_next { form.factors[*index - 1] } else { 0 }
            };
            form.push(next, mix(take(self, &mut i), take(other, &mut j))?)?;
        }
        Some(form)
    }

    /// `own × self + theirs × other` exactly, if that can be written.
    pub fn mix(&self, own: i64, other: &Self, theirs: i64) -> Option<Self> {
        self.merge(other, |a, b| a.checked_mul(own)?.checked_add(b.checked_mul(theirs)?))
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.mix(1, other, -1)
    }

    pub fn times(&self, factor: i64) -> Option<Self> {
        self.mix(factor, &Self::default(), 0)
    }

    pub fn plus(&self, constant: i64) -> Option<Self> {
        Some(Self { constant: self.constant.checked_add(constant)?, ..*self })
    }

    /// `self + theirs × other`, modulo `2^bits`.
    pub fn wrapping_add(&self, other: &Self, theirs: i64, bits: u32) -> Option<Self> {
        self.merge(other, |a, b| Some(narrow(a.wrapping_add(b.wrapping_mul(theirs)), bits)))
    }

    /// `factor × self + constant`, modulo `2^bits`.
    pub fn wrapping(&self, factor: i64, constant: i64, bits: u32) -> Self {
        let constant = narrow(self.constant.wrapping_mul(factor).wrapping_add(constant), bits);
        self.map(constant, |_, own| narrow(own.wrapping_mul(factor), bits))
    }

    /// The strongest way to write `self >= 0`, since atoms are whole numbers.
    pub fn tightened(&self) -> Self {
        match i64::try_from(self.step()) {
            Ok(step @ 2..) => self.map(self.constant.div_euclid(step), |_, factor| factor / step),
            _ => *self,
        }
    }
}
