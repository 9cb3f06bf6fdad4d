//! The types of `wasi:nn`, and their counterparts among ours.

use warpbox_model::{Element, HostTensor, Port, Tensor};
use warpbox_runtime::{Charge, Code, Error, Result, Tenant};
use wasmtime::component::{ComponentType, Lift, Lower};

#[derive(Clone, Copy, PartialEq, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
pub(super) enum TensorType {
    #[component(name = "FP16")]
    Fp16,
    #[component(name = "FP32")]
    Fp32,
    #[component(name = "FP64")]
    Fp64,
    #[component(name = "BF16")]
    Bf16,
    #[component(name = "U8")]
    U8,
    #[component(name = "I32")]
    I32,
    #[component(name = "I64")]
    I64,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only guests make these")]
pub(super) enum Encoding {
    #[component(name = "openvino")]
    Openvino,
    #[component(name = "onnx")]
    Onnx,
    #[component(name = "tensorflow")]
    Tensorflow,
    #[component(name = "pytorch")]
    Pytorch,
    #[component(name = "tensorflowlite")]
    Tensorflowlite,
    #[component(name = "ggml")]
    Ggml,
    #[component(name = "autodetect")]
    Autodetect,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only guests make these")]
pub(super) enum Target {
    #[component(name = "cpu")]
    Cpu,
    #[component(name = "gpu")]
    Gpu,
    #[component(name = "tpu")]
    Tpu,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub(super) enum ErrorCode {
    #[component(name = "invalid-argument")]
    InvalidArgument,
    #[component(name = "invalid-encoding")]
    InvalidEncoding,
    #[component(name = "timeout")]
    Timeout,
    #[component(name = "runtime-error")]
    RuntimeError,
    #[component(name = "unsupported-operation")]
    UnsupportedOperation,
    #[component(name = "too-large")]
    TooLarge,
    #[component(name = "not-found")]
    NotFound,
    #[component(name = "security")]
    Security,
    #[component(name = "unknown")]
    Unknown,
}

impl From<&Error> for ErrorCode {
    fn from(error: &Error) -> Self {
        match error.code() {
            _ if error.detail("kind") == Some("encoding") => Self::InvalidEncoding,
            Code::InvalidArgument => Self::InvalidArgument,
            Code::TimedOut => Self::Timeout,
            Code::Unsupported => Self::UnsupportedOperation,
            Code::QuotaExceeded | Code::OutOfMemory => Self::TooLarge,
            Code::NotFound => Self::NotFound,
            Code::AccessDenied => Self::Security,
            Code::Other => Self::Unknown,
            _ => Self::RuntimeError,
        }
    }
}

/// The standard has no bools, so they pass as bytes. It comes after `Uint8`, which a guest's bytes are taken for first.
const ELEMENTS: [(TensorType, Element); 8] = [
    (TensorType::Fp16, Element::Float16),
    (TensorType::Fp32, Element::Float32),
    (TensorType::Fp64, Element::Float64),
    (TensorType::Bf16, Element::Bfloat16),
    (TensorType::U8, Element::Uint8),
    (TensorType::I32, Element::Int32),
    (TensorType::I64, Element::Int64),
    (TensorType::U8, Element::Bool),
];

/// What a guest's `tensor` holds, in the host's memory. Its shape is not checked until it is used.
pub(super) struct StandardTensor {
    pub dimensions: Vec<u32>,
    pub ty: TensorType,
    pub data: Vec<u8>,
    _charge: Charge,
}

impl StandardTensor {
    pub fn new(tenant: &Tenant, dimensions: Vec<u32>, ty: TensorType, data: Vec<u8>) -> Result<Self> {
        let charge = tenant.charge_host_memory((data.len() + size_of_val(&dimensions[..])) as u64)?;
        Ok(Self { dimensions, ty, data, _charge: charge })
    }

    pub fn of_output(tenant: &Tenant, HostTensor { element, shape, data }: HostTensor) -> Result<Self> {
        let lacked = |what: String| {
            Code::Unsupported
                .because(format!("`wasi:nn` cannot give an output {what}; use `warpbox:gpu/models`"))
        };
        let (ty, _) = ELEMENTS
            .iter()
            .find(|(_, own)| *own == element)
            .ok_or_else(|| lacked(format!("of {element}")))?;
        let length =
            |length: &u64| u32::try_from(*length).map_err(|_| lacked(format!("with an axis of {length}")));
        // A single number has one axis in the standard.
        let dimensions =
            if shape.is_empty() { vec![1] } else { shape.iter().map(length).collect::<Result<_>>()? };
        Self::new(tenant, dimensions, *ty, data)
    }

    /// With the name of the input that it is for. Other hosts also take an input's number as its name.
    pub fn into_input(self, name: String, ports: &[Port]) -> Result<(String, Tensor)> {
        let port =
            ports.iter().find(|port| port.name == name).or_else(|| ports.get(name.parse::<usize>().ok()?));
        let candidates = || ELEMENTS.iter().filter(|(ty, _)| *ty == self.ty).map(|(_, element)| *element);
        let declared = port
            .and_then(|port| port.element)
            .filter(|declared| candidates().any(|element| element == *declared));
        let element = declared.or(candidates().next()).expect("each type has an element");
        let is_single =
            self.dimensions == [1] && port.is_some_and(|port| port.shape.as_ref().is_some_and(Vec::is_empty));
        let shape = self.dimensions.iter().filter(|_| !is_single).map(|length| u64::from(*length)).collect();
        let tensor = HostTensor { element, shape, data: self.data }.into_tensor()?;
        Ok((port.map_or(name, |port| port.name.clone()), tensor))
    }
}
