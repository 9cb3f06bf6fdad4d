//! A kernel overruns its buffer. The program gets an error, its other data is safe, and it goes on.

use warpbox::{Buffer, ErrorCode, Module, Shape};

fn main() -> warpbox::Result<()> {
    let n = 1000u32;
    let module = Module::from_ptx(include_str!("squares.ptx"))?;
    let careless = module.kernel("careless")?;
    let careful = module.kernel("careful")?;

    // Two views side by side, so that an unguarded overrun of one would land in the other.
    let memory = Buffer::from_slice(&[7u32; 1001])?;
    let squares = memory.slice(..1000)?;
    let neighbour = memory.slice(1000..)?;

    careless.launch(Shape::covering(n), (n, &squares))?;
    let error = squares.to_vec().expect_err("the kernel writes past the end");
    assert_eq!(error.code(), ErrorCode::KernelFault);
    println!("The first kernel failed, as it should:\n\n{error}\n");
    println!("Its neighbour still holds {}.", neighbour.get(0)?);

    // What the failed launch may have written stays spoiled until it is replaced.
    squares.fill(0)?;
    careful.launch(Shape::covering(n), (n, &squares))?;
    println!("The second kernel says that 999 squared is {}.", squares.get(999)?);
    Ok(())
}
