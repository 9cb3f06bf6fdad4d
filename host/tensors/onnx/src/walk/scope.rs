//! The values that a node can name.

use std::collections::HashMap;

use warpbox_tensor::Tensor;

use crate::syntax::Attribute;
use crate::value::Value;

/// One for each graph that is being walked.
pub(super) struct Scope<'a> {
    values: HashMap<&'a str, Value>,
    /// A branch or a loop's body sees the graph around it. A function does not.
    outer: Option<&'a Scope<'a>>,
    /// Those of the call, if it is in a function.
    pub attributes: &'a [(&'a str, &'a Attribute)],
}

impl<'a> Scope<'a> {
    pub fn outermost(attributes: &'a [(&'a str, &'a Attribute)]) -> Self {
        Self { values: HashMap::new(), outer: None, attributes }
    }

    pub fn inner(&self) -> Scope<'_> {
        Scope { values: HashMap::new(), outer: Some(self), attributes: self.attributes }
    }

    pub fn define(&mut self, name: &'a str, value: Value) {
        if !name.is_empty() {
            self.values.insert(name, value);
        }
    }

    pub fn forget(&mut self, name: &str) {
        self.values.remove(name);
    }

    pub fn get(&self, name: &str) -> Value {
        match (self.values.get(name), self.outer) {
            (Some(value), _) => value.clone(),
            (None, Some(outer)) => outer.get(name),
            (None, None) => Value::Absent,
        }
    }

    /// Those of its own graph.
    pub fn tensors(&self) -> Vec<Tensor> {
        self.values.values().flat_map(Value::tensors).cloned().collect()
    }
}
