use warpbox::{Buffer, Module, Shape};

fn main() -> warpbox::Result<()> {
    let saxpy = Module::from_ptx(include_str!("../kernels.ptx"))?.kernel("saxpy")?;
    let x = Buffer::from_slice(&[1.0f32, 2.0, 3.0])?;
    let y = Buffer::from_slice(&[2.0f32, 2.0, 2.0])?;
    saxpy.launch(Shape::covering(3), (3, 3.0f32, &x, &y))?;
    let y = y.to_vec()?; // Reading waits for the launch.
    println!("3x + 2 = {} {} {}", y[0], y[1], y[2]);
    Ok(())
}
