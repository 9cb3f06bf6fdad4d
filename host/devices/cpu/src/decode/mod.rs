//! Turns a kernel into steps for the machine.

mod access;
mod copy;
mod fast;
mod matrix;
mod slots;

use std::sync::atomic::{Ordering, fence};

use warpbox_device::{Code as ErrorCode, Result};
use warpbox_ptx::ir::{Inst, Kernel, Operand, Stmt};
use warpbox_ptx::isa::{Mod, Opcode, Operation, Space, Special};

use self::slots::Slots;
use crate::machine::collective::Wait;
use crate::machine::registers::{Registers, Slot, each};
use crate::machine::spaces::window;
use crate::machine::{Action, Code, Context, Handler, LANES, SPIN_COST, Step, lanes};
use crate::semantics::{self, CARRY_IN, Function};

/// The most that one warp's registers may take. A block has up to 32 warps.
const MAX_REGISTER_BYTES: usize = 16 << 20;

pub(crate) fn decode(kernel: &Kernel, name: &str) -> Result<Code> {
    let mut labels = vec![0; kernel.labels as usize];
    let mut count = 0;
    for stmt in &kernel.body {
        match stmt {
            Stmt::Label(label) => labels[label.index()] = count,
            Stmt::Inst(_) => count += 1,
            Stmt::NoUnroll | Stmt::Enter { .. } => {}
        }
    }
    let mut slots = Slots::new(kernel);
    let mut steps = Vec::with_capacity(count);
    let mut last_spin = None;
    for (index, inst) in kernel.insts().enumerate() {
        let predicate = slots.predicate(inst.predicate);
        let mut action = action(inst, &mut slots, &labels)?;
        if inst.op.opcode == Opcode::Nanosleep
            || (inst.op.pick(&[Mod::Cas, Mod::Exch]).is_some() && inst.op.ty(0).bits() < 64)
        {
            last_spin = Some(index);
        }
        if let Action::Jump { target, cost } = &mut action {
            *cost =
                (index + 1).saturating_sub(*target) + if last_spin >= Some(*target) { SPIN_COST } else { 0 };
        }
        steps.push(Step { predicate: predicate.index(), invert: predicate.inversion(), alike: 1, action });
        slots.release(index, inst);
        if slots.registers.bytes() > MAX_REGISTER_BYTES {
            let message =
                format!("kernel `{name}` keeps too many values at once for the CPU device; split it up");
            return Err(ErrorCode::Unsupported.because(message));
        }
    }
    for index in (1..steps.len()).rev() {
        let before = &steps[index - 1];
        let step = &steps[index];
        if (before.predicate, before.invert) == (step.predicate, step.invert) {
            steps[index - 1].alike += steps[index].alike;
        }
    }
    Ok(Code {
        steps,
        registers: slots.registers,
        specials: slots.specials,
        is_copying: slots.is_copying,
        local_bytes: kernel.local_bytes as usize,
    })
}

fn plain(body: impl Fn(&mut Registers, u32, &Context) + Send + Sync + 'static) -> Handler {
    Box::new(move |registers, mask, context| {
        body(registers, mask, context);
        Ok(())
    })
}

fn action(inst: &Inst, slots: &mut Slots, labels: &[usize]) -> Result<Action> {
    let op = inst.op;
    let (dst, src) = slots.operands(inst)?;
    let mut targets = inst.targets().map(|label| labels[label.index()]);
    Ok(Action::Run(match op.opcode {
        Opcode::Bra => {
            return Ok(Action::Jump { target: targets.next().expect("a branch has a target"), cost: 0 });
        }
        Opcode::Brx => return Ok(Action::JumpByTable(src[0], targets.collect())),
        Opcode::Ret | Opcode::Exit => return Ok(Action::Exit),
        Opcode::Trap => return Ok(Action::Trap),
        _ if op.is_collective() || op.opcode == Opcode::Barrier => {
            return Ok(Action::Wait(Box::new(Wait { op, dst, src })));
        }
        _ if op.is_matrix() => {
            let access =
                inst.touches().first().map(|touch| slots.address(inst).map(|address| (address, touch.align)));
            return Ok(Action::Together(matrix::handler(op, access.transpose()?, &dst, &src)));
        }
        Opcode::CpAsync => {
            copy::handler(slots.address(inst)?, [src[0], src[1], src[2], src[3]], slots.is_copying)
        }
        Opcode::CpWaitAll | Opcode::CpWait if inst.src.iter().all(|left| *left == Operand::Imm(0)) => {
            let is_copying = slots.is_copying.index();
            plain(move |registers, mask, _| registers.set_pred(is_copying, mask, 0))
        }
        _ if op.reads_memory() || op.writes_memory() => access::handler(op, slots.address(inst)?, &dst, &src),
        Opcode::Mov if inst.src[0] == Operand::Special(Special::Timer) => {
            plain(move |registers, mask, context| {
                registers.set(dst[0], mask, &[context.epoch.elapsed().as_nanos() as u64; LANES]);
            })
        }
        Opcode::Activemask => {
            plain(move |registers, mask, _| registers.set(dst[0], mask, &[mask.into(); LANES]))
        }
        Opcode::Membar | Opcode::Fence => plain(|_, _, _| fence(Ordering::SeqCst)),
        Opcode::Cvta | Opcode::Isspacep => plain(move |registers, mask, _| {
            let addresses = registers.get(src[0]);
            registers.set(dst[0], mask, &each(|lane| translate(op, addresses[lane])));
        }),
        _ => match semantics::function(op) {
            Some(function) => {
                fast::handler(op, &dst, &src).unwrap_or_else(|| by_lane(op, function, dst, src, slots.carry))
            }
            // What is left only waits, for a time or for copies, or is an unguarded `printf`.
            None => plain(|_, _, _| {}),
        },
    }))
}

fn translate(op: Operation, address: u64) -> u64 {
    let is_in = |space| address.wrapping_sub(window(space)) < 1 << 32;
    match (op.opcode, op.space()) {
        (Opcode::Cvta, space) if op.has(Mod::To) => address.wrapping_sub(window(space)),
        (Opcode::Cvta, space) => address.wrapping_add(window(space)),
        (_, Space::Global) => (!is_in(Space::Shared) && !is_in(Space::Local)).into(),
        (_, space) => (space != Space::Const && is_in(space)).into(),
    }
}

/// Runs the reference semantics for one lane after another.
fn by_lane(op: Operation, function: Function, mut dst: Vec<Slot>, src: Vec<Slot>, carry: Slot) -> Handler {
    if op.has(Mod::Cc) {
        dst.push(carry);
    }
    plain(move |registers, mask, _| {
        let mut inputs = [[0; 5]; LANES];
        for (position, slot) in src.iter().copied().enumerate().chain([(CARRY_IN, carry)]) {
            for (inputs, value) in inputs.iter_mut().zip(registers.get(slot)) {
                inputs[position] = value;
            }
        }
        let mut outputs = [[0; 4]; LANES];
        for lane in lanes(mask) {
            outputs[lane] = function(&inputs[lane]);
        }
        for (position, slot) in dst.iter().enumerate() {
            registers.set(*slot, mask, &each(|lane| outputs[lane][position]));
        }
    })
}
