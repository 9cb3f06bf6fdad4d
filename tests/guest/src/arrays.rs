//! Arrays and offloaded functions.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use warpbox::array::{NewAxis, Step};
use warpbox::offload::{Data, Mode, set_mode};
use warpbox::{Array, Buffer, ErrorCode, Module, Result, Shape};

use crate::fails;

pub fn operations() -> Result<()> {
    let x = Array::<i32>::arange(0.0, 1.0, 6).reshape(&[2, -1]);
    assert_eq!(((-&x * 7 + 1) / 2 % 5).to_vec()?, [0, -3, -1, 0, -3, -2]);
    assert_eq!(x.slice((Step(.., -1), NewAxis, 1..)).shape()?, [2, 1, 2]);
    assert_eq!(x.with_slice((.., -1), 9).transpose().to_vec()?, [0, 3, 1, 4, 9, 9]);
    assert_eq!((x.gt(1) & !x.eq(4)).to_vec()?, [false, false, true, true, false, true]);
    assert_eq!(
        (x.sum(0).to_vec()?, x.argmax(..).item()?, x.gt(1).count(-1).to_vec()?),
        (vec![3, 5, 7], 5, vec![1, 3])
    );
    assert_eq!(x.lt(1).select(0.5f32, 2.0).slice((0, ..2)).to_vec()?, [0.5, 2.0]);
    let real = x.cast::<f32>();
    assert_eq!(real.matmul(&real.transpose()).read()?[..], [5.0, 14.0, 14.0, 50.0]);
    assert_eq!(
        Array::concatenate(&[&(1.0 - &real), &Array::full(&[2, 1], 8.0)], 1).mean(1).to_vec()?,
        [2.0, -0.25]
    );

    let buffer = Buffer::from_slice(&[1.0, 4.0f64])?;
    let roots = Array::from_buffer(&buffer).sqrt();
    buffer.fill(9.0)?;
    assert_eq!((roots + Array::from(buffer)).to_buffer()?.to_vec()?, [10.0, 11.0]);

    let wrong = (&x + x.transpose()).abs().sum(..);
    fails(wrong.item(), ErrorCode::InvalidArgument, "(2, 3) and (3, 2) cannot be broadcast");
    fails(x.item(), ErrorCode::InvalidArgument, "6 elements");
    Ok(())
}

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

    #[twin(broken_twin)]
    fn broken(x: &Data<i32>) -> i32 {
        x[0]
    }
}

fn shifted_twin(x: Array<f32>, by: f32) -> Result<(Array<f32>, Array<f32>)> {
    Ok((&x + by, &x - by))
}

fn saxpy_twin(a: f32, x: Array<f32>, y: Array<f32>) -> Result<Array<f32>> {
    let kernel = Module::from_ptx(include_str!("../../../examples/saxpy/src/saxpy.ptx"))?.kernel("saxpy")?;
    let len = x.size()? as u32;
    let result = Buffer::zeroed(x.size()?)?;
    result.copy_from(&y.to_buffer()?)?;
    kernel.launch(Shape::covering(len), (len, a, &x.to_buffer()?, &result))?;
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
    Ok(x.sum(..))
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
