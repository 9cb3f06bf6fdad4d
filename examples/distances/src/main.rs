use warpbox::Array;
use warpbox::array::NewAxis;

warpbox::offload! {
    #[twin(spread_on_gpu)]
    fn spread(values: &[f64], centre: f64) -> f64 {
        (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
    }
}

fn spread_on_gpu(values: Array<f64>, centre: f64) -> warpbox::Result<Array<f64>> {
    Ok((values - centre).square().mean(..).sqrt())
}

fn main() -> warpbox::Result<()> {
    // The distance from each of 1,000 points to its nearest neighbour: one kernel, and no 1,000 × 1,000 array.
    let turns = Array::<f64>::arange(1.0, 1.0, 1000);
    let x = turns.sqrt() * turns.cos();
    let y = turns.sqrt() * turns.sin();
    warpbox::array::evaluate(&[&x, &y])?;
    let gaps = (x.slice((.., NewAxis)) - &x).hypot(y.slice((.., NewAxis)) - &y);
    let nearest = gaps.gt(0.0).select(&gaps, f64::INFINITY).min(1).to_vec()?;

    // An ordinary call, which runs on whichever side has been faster.
    println!("Nearest neighbours are {:.4} apart, as a root mean square.", spread(&nearest, 0.0));
    Ok(())
}
