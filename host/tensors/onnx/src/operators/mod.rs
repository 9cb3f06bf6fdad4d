//! The standard's operators, each as an expression of the tensor compiler's operations.
//!
//! Each family's `find` gives its operators by name. One function serves all opsets, and asks for the opset only where the
//! meaning has changed. It takes its inputs through the [`Call`](crate::call::Call), which checks their types, and it
//! checks whatever the compiler's operations take for granted, such as that an axis exists.

// What the families share.
mod arithmetic;
mod windows;

// No family uses a later one.
mod activations;
mod creation;
mod elementwise;
mod shapes;

mod indexing;
mod reductions;
mod searching;
mod sequences;

mod convolution;
mod normalization;
mod pooling;
mod products;

mod attention;
mod detection;
mod losses;
mod quantization;
mod recurrent;
mod resize;
mod sampling;
mod signals;

pub(crate) use self::shapes::stack;
use crate::call::Operator;

pub(crate) fn find(name: &str) -> Option<Operator> {
    let families = [
        activations::find,
        creation::find,
        elementwise::find,
        shapes::find,
        indexing::find,
        reductions::find,
        searching::find,
        sequences::find,
        convolution::find,
        normalization::find,
        pooling::find,
        products::find,
        attention::find,
        detection::find,
        losses::find,
        quantization::find,
        recurrent::find,
        resize::find,
        sampling::find,
        signals::find,
    ];
    families.into_iter().find_map(|family| family(name))
}
