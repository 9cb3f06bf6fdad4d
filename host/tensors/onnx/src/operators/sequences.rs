//! Lists of tensors, and optional values. Both exist only while the model is walked.

use warpbox_tensor::{Element, ErrorKind, Tensor};

use super::arithmetic::Arithmetic;
use super::shapes::{concatenate, parts, stack};
use crate::call::{Call, Operator, lengths, positive, required};
use crate::error::{Result, invalid, too_large};
use crate::value::{MAX_SEQUENCE, Value};

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "SequenceEmpty" => Operator::Value(|call| call.new_sequence(Vec::new())),
        "SequenceConstruct" => Operator::Value(|call| call.new_sequence(call.all_alike()?)),
        "SequenceInsert" => Operator::Value(insert),
        "SequenceErase" => Operator::Value(erase),
        "SplitToSequence" => Operator::Value(split),
        "SequenceLength" => {
            Operator::One(|call| Ok(Tensor::constant(Element::Int64, call.sequence(0)?.len() as u64)))
        }
        "SequenceAt" => Operator::One(item),
        "ConcatFromSequence" => Operator::One(join),

        "Optional" => Operator::Value(|call| Ok(call.value(0).clone())),
        "OptionalHasElement" => {
            Operator::One(|call| Ok(Tensor::constant(Element::Bool, !matches!(call.value(0), Value::Absent))))
        }
        "OptionalGetElement" => Operator::Value(|call| match call.value(0) {
            Value::Absent => Err(invalid("the optional value has nothing")),
            value => Ok(value.clone()),
        }),
        _ => return None,
    })
}

/// One of so many places in a sequence of this length. A negative one counts from its end.
fn place(position: i64, length: usize, places: usize) -> Result<usize> {
    let from_start = if position < 0 { position + length as i64 } else { position };
    usize::try_from(from_start).ok().filter(|place| *place < places).ok_or_else(|| {
        ErrorKind::Index
            .because(format!("the position {position} is out of range for a sequence of {length}"))
    })
}

fn item(call: &Call) -> Result<Tensor> {
    let items = call.sequence(0)?;
    Ok(items[place(required(call.read_integer(1)?, "position")?, items.len(), items.len())?].clone())
}

fn insert(call: &Call) -> Result<Value> {
    let mut items = call.sequence(0)?.to_vec();
    let position = call.read_integer(2)?.unwrap_or(items.len() as i64);
    items.insert(place(position, items.len(), items.len() + 1)?, call.tensor(1)?.clone());
    call.new_sequence(items)
}

fn erase(call: &Call) -> Result<Value> {
    let mut items = call.sequence(0)?.to_vec();
    items.remove(place(call.read_integer(1)?.unwrap_or(-1), items.len(), items.len())?);
    call.new_sequence(items)
}

fn split(call: &Call) -> Result<Value> {
    let x = call.tensor(0)?;
    let axis = call.axis(0, x.rank())?;
    let given = call.optional(1)?;
    if given.is_some_and(|given| given.rank() > 0) {
        return call.new_sequence(parts(x, axis, &lengths(&call.read_integers(1)?.unwrap_or_default())?)?);
    }
    let total = x.shape()[axis];
    let longest = positive(call.read_integer(1)?.unwrap_or(1), "split")?;
    if total.div_ceil(longest) > MAX_SEQUENCE as u64 {
        return Err(too_large(format_args!("makes a sequence of more than {MAX_SEQUENCE} tensors")));
    }
    let drops_axis = given.is_none() && !call.flag("keepdims", true)?;
    let part = |start: u64| {
        if drops_axis { x.at(axis, start) } else { x.narrow(axis, start, longest.min(total - start)) }
    };
    call.new_sequence((0..total).step_by(longest as usize).map(part).collect())
}

fn join(call: &Call) -> Result<Tensor> {
    let items = call.sequence(0)?;
    let rank = items.first().ok_or_else(|| invalid("the sequence is empty"))?.rank();
    if call.flag("new_axis", false)? {
        stack(items, call.axis(0, rank + 1)?)
    } else {
        concatenate(items, call.axis(0, rank)?)
    }
}
