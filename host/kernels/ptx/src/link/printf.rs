//! Turns each call of `vprintf`, which would follow pointers unchecked, into ordinary loads of its
//! values and a record of them.

use rustc_hash::FxHashMap;

use crate::analysis::origin::{Origins, Root};
use crate::diagnostic::{Diagnostic, Result};
use crate::format::Format;
use crate::ir::{Address, Inst, Kernel, Operand, Predicate, Reg, Stmt, Symbol};
use crate::isa::{Class, Opcode, Operation};
use crate::meter::{ASSERTION_BYTES, Meter, STATEMENT_BYTES, ask};

/// The most statements that all the calls may become.
const MAX_STATEMENTS: usize = 1 << 18;
/// What a call becomes for each format, apart from the loads of its values.
const RECORD_STATEMENTS: usize = 8;

pub(super) fn lower(kernel: &mut Kernel, meter: &dyn Meter) -> Result<()> {
    if !kernel.insts().any(|inst| inst.op.opcode == Opcode::Printf) {
        return Ok(());
    }
    let origins = Origins::new(kernel);
    let body = std::mem::take(&mut kernel.body);
    let limit = body.len() + MAX_STATEMENTS;
    let first_reg = kernel.regs.len() as u32;
    let mut numbers = FxHashMap::default();
    for stmt in body {
        let Some(call) = stmt.inst().filter(|inst| inst.op.opcode == Opcode::Printf) else {
            kernel.body.push(stmt);
            continue;
        };
        let refuse = |message, remedy| Diagnostic::rejected(call.at.offset, message, remedy);
        // A compiler may merge several calls into one, which chooses its format as it runs.
        let origin = origins.of(call.src[0]);
        let variable = |root: &Root| match root {
            Root::Variable(index) => Some(*index),
            _ => None,
        };
        let variables: Option<Vec<u32>> = origin.roots.iter().map(variable).collect();
        let variables = variables.filter(|_| !origin.is_untraceable()).ok_or_else(|| {
            refuse(
                "calls `printf` with a format that is not a constant",
                "give each call a string literal as its format",
            )
        })?;
        let done = kernel.new_label();
        for variable in variables {
            if !numbers.contains_key(&variable) {
                ask(meter, Format::most_bytes(&kernel.variables[variable as usize].initial), call.at.offset)?;
            }
            let number = *numbers.entry(variable).or_insert_with(|| {
                kernel.formats.push(Format::parse(&kernel.variables[variable as usize].initial));
                kernel.formats.len()
            });
            let statements = RECORD_STATEMENTS + kernel.formats[number - 1].sizes.len();
            ask(meter, statements * STATEMENT_BYTES, call.at.offset)?;
            record(kernel, call, variable, number, done);
        }
        ask(meter, ASSERTION_BYTES, call.at.offset)?;
        kernel
            .assertions
            .insert(call.at.offset, "the rule that the format of `printf` is a whole string literal".into());
        kernel
            .body
            .extend([Stmt::Inst(Inst::new(Operation::known("trap"), &[], &[], call.at)), Stmt::Label(done)]);
        if kernel.body.len() > limit {
            return Err(refuse("calls `printf` in too many places", "print less"));
        }
    }
    kernel.body.insert(1, Stmt::Enter { regs: first_reg..kernel.regs.len() as u32, frame: 0..0 });
    Ok(())
}

/// If the call's format is `variable`: loads the values, records them, and goes to `done`.
fn record(kernel: &mut Kernel, call: &Inst, variable: u32, number: usize, done: crate::ir::Label) {
    let inst = |mnemonic: &str, dst: &[Reg], src: &[Operand]| {
        Inst::new(Operation::known(mnemonic), dst, src, call.at)
    };
    let address = kernel.new_reg(Class::B64);
    let differs = kernel.new_reg(Class::Pred);
    let next = kernel.new_label();
    let generic =
        if kernel.variables[variable as usize].constant { "cvta.const.u64" } else { "cvta.global.u64" };
    let mut insts = vec![
        inst(generic, &[address], &[Operand::Symbol(Symbol::Variable(variable), 0)]),
        inst("setp.ne.b64", &[differs], &[call.src[0], address.into()]),
        inst("bra", &[], &[Operand::Label(next)]).predicated(Some(Predicate::when(differs))),
    ];
    let mut record = inst("record-printf", &[], &[Operand::Imm(number as u64)]);
    let mut end = 0u32;
    for size in kernel.formats[number - 1].sizes.clone() {
        let value = kernel.new_reg(Class::B64);
        let offset = end.next_multiple_of(size);
        let address = Some(Address { base: call.src[1], offset: offset as i32 });
        insts.push(Inst { address, ..inst(if size == 8 { "ld.u64" } else { "ld.u32" }, &[value], &[]) });
        record.src.push(value.into());
        end = offset + size;
    }
    let count = Operand::Imm(record.src.len() as u64 - 1);
    insts.extend([record, inst("mov.b32", &call.dst, &[count]), inst("bra", &[], &[Operand::Label(done)])]);
    kernel.body.extend(insts.into_iter().map(Stmt::Inst).chain([Stmt::Label(next)]));
}
