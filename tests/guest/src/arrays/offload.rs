//! Offloaded functions.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use warpbox::offload::{Data, Mode, set_mode};
use warpbox::{Array, Buffer, Module, Result, Shape};

static CALLS: [AtomicU32; 2] = [AtomicU32::new(0), AtomicU32::new(0)];

warpbox::offload! {
    #[twin(shifted_twin)]
    fn shifted(x: &Data<f32>, by: f32) -> (Data<f32>, Data<f32>) {
        (x.iter().map(|x| x + by).collect(), x.iter().map(|x| x - by).collect())
    }

    #[twin(saxpy_twin)]
    fn saxpy(a: f32, x: &Data<f32>, y: &Data<f32>) -> Data<f32> {
        x.iter().zip(y.iter()).map(|(x, y)| a * x + y).collect()
    }

    #[twin(rough_twin, tolerance = 0.1)]
    fn rough(x: &[f64], error: f64) -> Vec<f64> {
        let _ = error;
        x.to_vec()
    }

    #[twin(dawdle_twin)]
    fn dawdle(x: &[i32], slow_side: usize) -> i32 {
        take_turn(0, slow_side);
        x.iter().sum()
    }

    #[twin(digest_twin)]
    fn digest(counts: &[i32], large: &[u64], reals: &[f64]) -> (i32, Vec<i32>, Vec<u64>, Vec<u8>) {
        let squares = counts.iter().fold(0i32, |sum, count| sum.wrapping_add(count.wrapping_mul(*count)));
        let thirds = counts.iter().map(|count| count / 3 + count % 3).collect();
        let sevenths = large.iter().map(|number| number / 7).collect();
        (squares, thirds, sevenths, reals.iter().map(|real| *real as u8).collect())
    }

    #[twin(broken_twin)]
    fn broken(x: &Data<i32>) -> i32 {
        x[0]
    }
}

fn shifted_twin(x: Array<f32>, by: f32) -> Result<(Array<f32>, Array<f32>)> {
    Ok((&x + by, &x - by))
}

fn saxpy_twin(a: f32, x: Array<f32>, y: Array<f32>) -> Result<Array<f32>> {
    let kernel =
        Module::from_ptx(include_str!("../../../../examples/saxpy/src/saxpy.ptx"))?.kernel("saxpy")?;
    let len = x.size()? as u32;
    let result = Buffer::zeroed(x.size()?)?;
    result.copy_from(&y.to_buffer()?)?;
    kernel.launch(Shape::covering(len), (len, a, &x, &result))?;
    Ok(result.into())
}

fn rough_twin(x: Array<f64>, error: f64) -> Result<Array<f64>> {
    Ok(x + error)
}

fn take_turn(side: usize, slow_side: usize) {
    CALLS[side].fetch_add(1, Relaxed);
    std::thread::sleep(Duration::from_millis(if side == slow_side { 500 } else { 2 }));
}

fn dawdle_twin(x: Array<i32>, slow_side: usize) -> Result<Array<i32>> {
    take_turn(1, slow_side);
    Ok(x.sum(..).cast())
}

type Digest = (Array<i32>, Array<i32>, Array<u64>, Array<u8>);

fn digest_twin(counts: Array<i32>, large: Array<u64>, reals: Array<f64>) -> Result<Digest> {
    Ok((counts.square().sum(..).cast(), &counts / 3 + &counts % 3, large / 7, reals.saturating_cast()))
}

fn broken_twin(x: Array<i32>) -> Result<Array<i32>> {
    Ok(x.slice(1000))
}

/// An array twin feeds a kernel twin, and one element is read.
pub fn chain() {
    let (above, below) = shifted(&(0..1000).map(|index| index as f32).collect(), 1.0);
    let result = saxpy(2.0, &above, &below);
    println!("{} {}", result[999], above.is_fetched());
}

pub fn checked() {
    set_mode(Mode::Check);
    chain();
    assert_eq!(rough(&[1.0, 2.0], 0.05), [1.0, 2.0]);
    rough(&[9.0, 2.0], 0.5);
}

/// Outside `auto`, a twin that fails stops the program.
pub fn broken_twin_once() {
    println!("{}", broken(&vec![7, 8].into()));
}

/// One side sleeps far longer than the other could take on a busy machine.
pub fn choice() -> Result<()> {
    for (slow_side, values) in [(0, &[1; 100][..]), (1, &[1; 10])] {
        let before = CALLS[slow_side].load(Relaxed);
        for _ in 0..30 {
            assert_eq!(dawdle(values, slow_side), values.len() as i32);
        }
        assert_eq!(CALLS[slow_side].load(Relaxed) - before, 2, "the slow side has one trial");
    }
    for _ in 0..5 {
        let on_device = Data::from_array(&Array::arange(7.0, 1.0, 3))?;
        assert_eq!(broken(&on_device), 7);
    }
    Ok(())
}

/// Integers wrap, divide and are cast alike on both sides.
pub fn same_answers() {
    for mode in [Mode::Cpu, Mode::Gpu, Mode::Check] {
        set_mode(mode);
        let answer = digest(&[65_536, 50_000, -7], &[u64::MAX], &[-1.0, 7.9, 300.0, f64::NAN]);
        let sevenths = vec![2_635_249_153_387_078_802];
        assert_eq!(answer, (-1_794_967_247, vec![21_846, 16_668, -3], sevenths, vec![0, 7, 255, 0]));
    }
}
