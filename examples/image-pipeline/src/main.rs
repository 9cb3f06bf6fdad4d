//! Draws a picture, works on it along two branches, joins them, and writes a PNG.
//!
//! Nothing here says what may overlap. The host sees that the branches share only what they read,
//! and runs them side by side; `--graph` and `--trace` show it.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;

use warpbox::{Buffer, Module, Shape};

const WIDTH: u32 = 768;
const HEIGHT: u32 = 480;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "picture.png".into());
    let file = File::create(&path)
        .map_err(|error| format!("cannot write {path} ({error}); grant its directory with --dir"))?;
    let pixels = render()?;

    let mut encoder = png::Encoder::new(BufWriter::new(file), WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    println!("Wrote {path}");
    Ok(())
}

fn render() -> warpbox::Result<Vec<[u8; 4]>> {
    let module = Module::from_ptx(include_str!("pipeline.ptx"))?;
    let draw = module.kernel("draw")?;
    let blur = module.kernel("blur")?;
    let edges = module.kernel("edges")?;
    let largest = module.kernel("largest")?;
    let compose = module.kernel("compose")?;

    let shape = Shape::covering((WIDTH, HEIGHT));
    let count = u64::from(WIDTH * HEIGHT);
    let plane = || Buffer::<f32>::zeroed(count);
    let blurred = |input: &Buffer<f32>, radius: i32| {
        let across = plane()?;
        let both = plane()?;
        blur.launch(shape, (WIDTH, HEIGHT, 1, 0, radius, input, &across))?;
        blur.launch(shape, (WIDTH, HEIGHT, 0, 1, radius, &across, &both))?;
        warpbox::Result::Ok(both)
    };

    let picture = plane()?;
    draw.launch(shape, (WIDTH, HEIGHT, &picture))?;

    let glow = blurred(&picture, 16)?;

    let outline = plane()?;
    let most = Buffer::<f32>::zeroed(1)?;
    edges.launch(shape, (WIDTH, HEIGHT, &blurred(&picture, 2)?, &outline))?;
    largest.launch(shape, (WIDTH, HEIGHT, &outline, &most))?;

    let pixels = Buffer::zeroed(count)?;
    compose.launch(shape, (WIDTH, HEIGHT, &picture, &glow, &outline, &most, &pixels))?;
    pixels.to_vec()
}
