//! Weights are loaded once, shared by their content, and dropped when they are cold.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warpbox_model::{Model, Residency};
use warpbox_runtime::Limits;

use super::{Desk, reals, values};
use crate::support::onnx::*;
use crate::support::rig::runtime;

const WEIGHT_BYTES: u64 = 1 << 20;

/// It gives the sum of its input and all its weights' mean, which is `number`.
fn constant_model(number: u8) -> Message {
    let weights = vec![f32::from(number); WEIGHT_BYTES as usize / 4];
    let nodes = [node("Add", "x w", "sums"), node("ReduceMean", "sums", "y")];
    model(graph(
        &[port("x", FLOAT, &[1])],
        &[tensor("w", FLOAT, &[weights.len() as i64], &weights)],
        &nodes,
        &[untyped("y")],
    ))
}

/// Whether the call had to load the weights.
#[track_caller]
fn loads(desk: &Desk, model: &Model, number: u8) -> bool {
    let before = desk.tenant().usage().bytes_uploaded;
    assert_eq!(
        values(&desk.infer(model, &[reals("x", &[1], &[0.5])]).unwrap()[0]),
        [f64::from(number) + 0.5]
    );
    desk.tenant().usage().bytes_uploaded - before >= WEIGHT_BYTES
}

#[test]
fn a_tenant_has_each_content_once_until_it_is_idle() {
    let desk = Desk::new();
    assert!(loads(&desk, &desk.open(constant_model(1)).unwrap(), 1));
    assert!(loads(&desk, &desk.open(constant_model(2)).unwrap(), 2));
    let again = desk.open(constant_model(1)).unwrap();
    assert!(!loads(&desk, &again, 1));

    desk.models.sweep(Duration::from_secs(3600));
    assert!(!loads(&desk, &again, 1));
    desk.models.sweep(Duration::ZERO);
    assert!(desk.tenant().usage().memory < WEIGHT_BYTES);
    assert!(loads(&desk, &again, 1));
}

#[test]
fn the_coldest_weights_of_any_tenant_give_way() {
    let residency = Arc::new(Residency::new(5 * WEIGHT_BYTES / 2));
    let desks = [(); 3].map(|()| Desk::sharing(runtime(), Limits::default(), residency.clone()));
    let models = [0, 1, 2].map(|tenant| desks[tenant].open(constant_model(tenant as u8)).unwrap());
    let loaded = [0, 1, 0, 2, 0, 1, 2].map(|tenant| loads(&desks[tenant], &models[tenant], tenant as u8));
    assert_eq!(loaded, [true, true, false, true, false, true, true]);
}

#[test]
fn a_call_that_lacks_room_cannot_evict_what_it_needs_itself() {
    let desk = Desk::new();
    let [cold, own] = [1, 2].map(|number| desk.open(constant_model(number)).unwrap());
    loads(&desk, &cold, 1);
    let start = Instant::now();
    loads(&desk, &own, 2);
    assert_eq!([desk.models.evict_weights(start), desk.models.evict_weights(start)], [true, false]);
    assert_eq!([desk.models.evict_code(start), desk.models.evict_code(start)], [true, false]);
    assert!(!loads(&desk, &own, 2) && loads(&desk, &cold, 1));
}

#[test]
fn what_depends_on_weights_alone_is_computed_once_for_all_shapes() {
    let weights: Vec<f32> = (0..1000u16).map(f32::from).collect();
    let nodes = [node("CumSum", "w zero", "sums"), node("Mul", "x sums", "y")];
    let initializers = [tensor("w", FLOAT, &[1000], &weights), tensor("zero", INT64, &[], &[0i64])];
    let desk = Desk::new();
    let model = desk
        .open(model(graph(&[port("x", FLOAT, &[-1, 1])], &initializers, &nodes, &[untyped("y")])))
        .unwrap();
    let launches = [1, 1, 2].map(|rows| {
        let before = desk.tenant().usage().launches;
        let outputs = desk.infer(&model, &[reals("x", &[rows, 1], &vec![2.0; rows as usize])]).unwrap();
        assert_eq!(values(&outputs[0]).last(), Some(&999_000.0));
        desk.tenant().usage().launches - before
    });
    assert!(launches[0] > 1 && launches[1..] == [1, 1], "{launches:?}");
}
