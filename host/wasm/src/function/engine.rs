//! How wasmtime is set up for functions.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::memory_limit;

/// The most that one component may have. Each request has room for this much, so none can crowd out another.
const MEMORIES: u32 = 4;
const TABLES: u32 = 8;
const TABLE_ELEMENTS: usize = 1 << 17;
const CORE_INSTANCES: u32 = 256;
/// What a stack keeps in the pool between requests. It spares a shallow guest its page faults, and is little to clear.
const IDLE_STACK_BYTES: usize = 64 << 10;
/// The same for a table. It holds that of a large interpreter.
const IDLE_TABLE_BYTES: usize = 64 << 10;
/// The same for a linear memory. A small function writes less, and then takes no page fault at all.
const IDLE_MEMORY_BYTES: usize = 512 << 10;

/// For so many instances at once. Their addresses are reserved now, which spares each request a
/// dozen system calls.
pub(super) fn start(instances: u32) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    // Without the last two, loaded code is a sixth smaller, and a backtrace still names its functions.
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(cfg!(windows));
    memory_limit::set_stack_size(&mut config);
    // Otherwise the pool would keep every page that a deep recursion ever touched.
    config.async_stack_zeroing(true);
    let mut pool = PoolingAllocationConfig::new();
    pool.async_stack_keep_resident(IDLE_STACK_BYTES);
    pool.table_keep_resident(IDLE_TABLE_BYTES);
    // Without a scan of the pages that were written, every kept page would be cleared after each request.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.linear_memory_keep_resident(IDLE_MEMORY_BYTES).pagemap_scan(Enabled::Yes);
    }
    let total = |each: u32| each.saturating_mul(instances);
    pool.total_component_instances(instances).total_stacks(instances);
    pool.max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_memories(total(MEMORIES));
    pool.max_tables_per_component(TABLES).max_tables_per_module(TABLES).total_tables(total(TABLES));
    pool.max_core_instances_per_component(CORE_INSTANCES).total_core_instances(total(CORE_INSTANCES));
    pool.table_elements(TABLE_ELEMENTS);
    Engine::new(config.clone().allocation_strategy(pool)).or_else(|error| {
        tracing::warn!("functions will start more slowly, since their memory cannot be reserved: {error:#}");
        Engine::new(&config)
    })
}
