//! Checks several accesses at once, where they are at constant offsets from one register.
//!
//! An unrolled loop over `a[k]`, `a[k + 1]` and so on then pays for one check. If that fails, the
//! thread runs a fully checked copy of the same statements, so it reports the very same fault.

use std::ops::Range;

use super::Guard;
use super::bounds::Size;
use crate::analysis::reach::Access;
use crate::ir::{Address, Inst, Label, Predicate, Reg, Stmt, Touch};
use crate::isa::{Class, Mod, Opcode, Space};

const MAX_STATEMENTS: usize = 256;
const MAX_OFFSET: i32 = 1 << 20;

/// Accesses that one check covers.
struct Group {
    base: Reg,
    space: Space,
    members: Vec<usize>,
    bytes: Range<i32>,
}

/// The checked copy of some statements, which goes at the end of the kernel.
pub(super) struct Detour {
    start: Label,
    stmts: Range<usize>,
    rejoin: Label,
}

fn is_simple(inst: &Inst) -> bool {
    use Opcode::*;
    let is_special = matches!(inst.op.opcode, Barrier | Nanosleep | Record | CpAsync | Addc | Subc | Madc);
    !(is_special || inst.jumps() || inst.op.is_collective() || inst.op.is_matrix() || inst.op.has(Mod::Cc))
}

impl Guard<'_> {
    /// The register and the one space of an access that lacks only a check of its bounds.
    fn candidate(&self, stmt: usize) -> Option<(usize, Reg, Space)> {
        let (reaches, index) = (&self.valid.reaches, self.valid.reaches.first_of(stmt));
        let Access { touch, reach, .. } = reaches.accesses.get(index).filter(|access| access.stmt == stmt)?;
        let space = match (reaches.targets(reach).len(), reach.shared, reach.local) {
            (1, false, false) => Space::Global,
            (0, true, false) => Space::Shared,
            (0, false, true) => Space::Local,
            _ => return None,
        };
        let is_open = self.claims.is_aligned(index) && self.claims.proved_space(index).is_none();
        let is_plain = touch.is_plain && self.valid.kernel().body[stmt].inst()?.predicate.is_none();
        (is_open && is_plain && (-MAX_OFFSET..MAX_OFFSET).contains(&touch.address.offset)).then_some((
            index,
            touch.address.base.reg()?,
            space,
        ))
    }

    /// The groups whose registers all have their values at `start`.
    fn groups(&self, start: usize) -> Vec<Group> {
        let (accesses, mut groups, mut written) =
            (&self.valid.reaches.accesses, Vec::<Group>::new(), Vec::new());
        let insts = self.valid.kernel().body[start..].iter().take(MAX_STATEMENTS).map_while(Stmt::inst);
        for (stmt, inst) in (start..).zip(insts.take_while(|inst| is_simple(inst))) {
            if let Some((index, base, space)) =
                self.candidate(stmt).filter(|(_, base, _)| !written.contains(base))
            {
                let Access { touch, reach, .. } = &accesses[index];
                let bytes = touch.address.offset..touch.address.offset + touch.size as i32;
                let is_alike = |group: &&mut Group| {
                    let first = &accesses[group.members[0]];
                    (group.base, group.space, first.touch.space, first.touch.writes)
                        == (base, space, touch.space, touch.writes)
                        && self.valid.reaches.targets(&first.reach) == self.valid.reaches.targets(reach)
                };
                match groups.iter_mut().find(is_alike) {
                    Some(group) => {
                        group.members.push(index);
                        group.bytes = group.bytes.start.min(bytes.start)..group.bytes.end.max(bytes.end);
                    }
                    None => groups.push(Group { base, space, members: vec![index], bytes }),
                }
            }
            written.extend(inst.dst.iter().copied());
        }
        groups.retain(|group| group.members.len() > 1);
        groups
    }

    /// Guards a run of statements from `start`, if that saves checks. Returns where it ends.
    pub(super) fn check_together(&mut self, start: usize) -> Option<usize> {
        let (first, accesses) = (self.candidate(start)?.0, &self.valid.reaches.accesses);
        let groups = self.groups(start);
        let saved: usize = groups.iter().map(|group| group.members.len() - 1).sum();
        let last = groups
            .iter()
            .filter_map(|group| group.members.last())
            .max()
            .filter(|_| saved > 1 && groups[0].members[0] == first)?;
        let detour = Detour {
            start: self.out.label(),
            stmts: start..accesses[*last].stmt + 1,
            rejoin: self.out.label(),
        };
        let mut allowed = None;
        for Group { base, space, members, bytes } in &groups {
            let address = Address { base: (*base).into(), offset: bytes.start };
            let address = self.final_address(&Touch { address, ..accesses[members[0]].touch });
            let span = self.out.compute(Class::B32, "mov.b32", &[(bytes.end - bytes.start).into()]);
            allowed = Some(Predicate::when(
                self.routes(members[0], address, Size::Varying(span), allowed)[0].allowed,
            ));
            self.covered.extend(members.iter().map(|index| (*index, *space)));
        }
        self.out.jump(allowed.map(Predicate::inverse), detour.start);
        self.statements(detour.stmts.clone());
        self.covered.clear();
        self.out.place(detour.rejoin);
        let end = detour.stmts.end;
        self.detours.push(detour);
        Some(end)
    }

    pub(super) fn take_detours(&mut self) {
        for Detour { start, stmts, rejoin } in std::mem::take(&mut self.detours) {
            self.out.place(start);
            self.statements(stmts);
            self.out.jump(None, rejoin);
        }
    }

    fn statements(&mut self, stmts: Range<usize>) {
        self.stretch += 1;
        stmts.for_each(|index| self.statement(index));
        self.stretch += 1;
    }
}
