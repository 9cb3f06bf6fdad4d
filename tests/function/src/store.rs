//! Routes that use the `store` interface.

use warpbox::http::Result;
use warpbox::{Buffer, Plan, Shape, store};

use crate::gpu;
use crate::query::Query;

/// `key`, `value`, `bytes`: keeps words of that value, and then overwrites the original. With
/// `spoiled=1` it tries to keep what a failed launch wrote.
pub fn put(query: &Query) -> Result<String> {
    let buffer = if query.flag("spoiled") {
        gpu::spoiled()?
    } else {
        Buffer::from_slice(&vec![query.word("value", 1); query.number("bytes", 4) as usize / 4])?
    };
    store::put(query.text("key"), &buffer)?;
    buffer.fill(0)?;
    Ok("kept".into())
}

/// `key`: answers the first word, or `none`. With `write=1` it tries to change it.
pub fn get(query: &Query) -> Result<String> {
    let Some(kept) = store::get::<u32>(query.text("key"))? else { return Ok("none".into()) };
    if query.flag("write") {
        kept.fill(0)?;
    }
    Ok(kept.get(0)?.to_string())
}

/// `key`, `value`: runs the plan that is kept, or else records and keeps one. Answers which, and the plan's result.
pub fn plan(query: &Query) -> Result<String> {
    let key = query.text("key");
    let kept = store::get_plan(key)?;
    let origin = if kept.is_some() { "kept" } else { "recorded" };
    let plan = match kept {
        Some(plan) => plan,
        None => {
            let set = gpu::kernel("set")?;
            let plan = Plan::record(|inputs| {
                set.launch(Shape::new(1, 8), (&inputs.number()?, &inputs.buffer::<u32>(8)?))
            })?;
            store::put_plan(key, &plan)?;
            plan
        }
    };
    let out = Buffer::<u32>::zeroed(8)?;
    plan.run((query.word("value", 1), &out))?;
    Ok(format!("{origin} {}", out.get(7)?))
}

pub fn remove(query: &Query) -> Result<String> {
    store::remove(query.text("key"))?;
    Ok("removed".into())
}

/// `path`, `offset`, `size`: loads part of a file, and answers its length and the sum of its bytes.
pub fn load(query: &Query) -> Result<String> {
    let path = query.text("path");
    let offset = query.number("offset", 0);
    let loaded = match query.text("size") {
        "" => store::load_file::<u8>(path, offset..)?,
        size => store::load_file(path, offset..offset.saturating_add(size.parse()?))?,
    };
    Ok(format!("{} {}", loaded.len(), loaded.read(..)?.iter().map(|byte| u64::from(*byte)).sum::<u64>()))
}
