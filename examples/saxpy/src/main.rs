use warpbox::{Buffer, Module, Shape};

fn main() -> warpbox::Result<()> {
    let n = 1_000_000u32;
    let saxpy = Module::from_ptx(include_str!("saxpy.ptx"))?.kernel("saxpy")?;
    let x = Buffer::from_slice(&vec![1.0f32; n as usize])?;
    let y = Buffer::from_slice(&vec![2.0f32; n as usize])?;
    saxpy.launch(Shape::covering(n), (n, 3.0f32, &x, &y))?;
    let y = y.to_vec()?; // Reading waits for the launch.
    assert!(y.iter().all(|&value| value == 5.0));
    println!("3 * 1 + 2 = {}, {n} times", y[0]);
    Ok(())
}
