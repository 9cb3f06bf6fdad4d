use warpbox::{Buffer, Module, Plan, Result, Shape, store};

const LARGE: u64 = 50 << 20;

fn code<T>(result: &Result<T>) -> String {
    let text = result.as_ref().err().map_or("[ok]".into(), ToString::to_string);
    text.split(['[', ']']).nth(1).unwrap().into()
}

fn list(buffer: &Buffer<u32>) -> Result<String> {
    Ok(buffer.to_vec()?.iter().map(u32::to_string).collect::<Vec<_>>().join(" "))
}

fn main() -> Result<()> {
    let module = Module::from_ptx(include_str!("../kernels.ptx"))?;
    let add = module.kernel("add")?;

    let x = Buffer::from_slice(&(0..1000).map(|i| i as f32).collect::<Vec<_>>())?;
    let y = Buffer::from_slice(&[2.0f32; 1000])?;
    module.kernel("saxpy")?.launch(Shape::covering(1000), (1000, 3.0f32, &x, &y))?;
    println!("launch: {} {} {}", y.get(0)?, y.get(1)?, y.get(999)?);

    let out = Buffer::<i64>::zeroed(1)?;
    module.kernel("mix")?.launch(Shape::new(1, 1), (-5_000_000_000i64, 0.5, -3i8, 60_000u16, &out))?;
    println!("numbers: {}", out.get(0)?);

    let v = Buffer::<u32>::zeroed(8)?;
    add.launch(Shape::new(1, 3), (&v.slice(2..5)?, 7))?;
    println!("views: {}", list(&v)?);
    println!("read-only: {}", code(&v.read_only()?.write(0, &[1])));
    println!("range: {}", code(&v.slice(6..9)));

    add.launch(Shape::new(1, 5), (&v.slice(0..4)?, 1))?;
    let fault = v.to_vec();
    println!("fault: {} {}", code(&fault), fault.unwrap_err().detail("kernel").unwrap());
    v.fill(1)?;
    println!("mended: {}", list(&v)?);

    store::put("v", &v)?;
    let kept = store::get::<u32>("v")?.unwrap();
    store::remove("v")?;
    let after = store::get::<u32>("v")?.map_or("absent", |_| "present");
    println!("store: {} {} {after}", kept.len(), kept.get(0)?);

    let recorded = Plan::record(|inputs| {
        let x = inputs.buffer::<u32>(4)?;
        let temporary = Buffer::<u32>::zeroed(4)?;
        add.launch(Shape::new(1, 4), (&temporary, &inputs.number()?))?;
        x.copy_from(&temporary)?;
        add.launch(Shape::new(1, 4), (&x, 1))
    })?;
    store::put_plan("p", &recorded)?;
    let plan = store::get_plan("p")?.unwrap();
    plan.run((&v.slice(0..4)?, 10))?;
    plan.run((&v.slice(4..8)?, 20))?;
    println!("plan: {}", list(&v)?);
    let refusal = plan.run((&v.slice(0..2)?, 30));
    println!("shorter: {} {}", code(&refusal), refusal.unwrap_err().detail("step").unwrap());

    println!("quota: {}", code(&Buffer::<u8>::zeroed(300 << 20)));

    module.kernel("spin")?.launch(Shape::new(1, 1), (&Buffer::<u32>::zeroed(1)?,))?;
    println!("timeout: {}", code(&warpbox::synchronize()));

    let large = Buffer::from_slice(&(0..LARGE as u32).map(|i| i % 251).collect::<Vec<_>>())?;
    add.launch(Shape::new(1, 256), (&large.slice(LARGE - 256..)?, 1))?;
    let back = large.read(..)?;
    let sum: u32 = back.iter().step_by(4099).sum();
    println!("transfer: {} {sum} {}", back.len(), back[back.len() - 1]);
    drop(large);
    println!("released: {}", Buffer::<u32>::zeroed(LARGE)?.len());
    Ok(())
}
