//! Writes small ONNX files, field by field. The numbers of the fields are those of the standard's `onnx.proto`.

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;
pub const FLOAT16: i64 = 10;
pub const BFLOAT16: i64 = 16;

/// A message of Protocol Buffers.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn integer(mut self, field: u64, value: i64) -> Self {
        self.varint(field << 3);
        self.varint(value as u64);
        self
    }

    /// A text, raw data or another message.
    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self.varint(field << 3 | 2);
        self.varint(value.as_ref().len() as u64);
        self.0.extend(value.as_ref());
        self
    }

    pub fn each<T: AsRef<[u8]>>(self, field: u64, values: impl IntoIterator<Item = T>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }

    /// Adds an attribute to a node.
    pub fn with_integer(self, name: &str, value: i64) -> Self {
        self.bytes(5, Self::default().bytes(1, name).integer(3, value).integer(20, 2))
    }

    pub fn with_integers(self, name: &str, values: &[i64]) -> Self {
        let attribute = Self::default().bytes(1, name).integer(20, 7);
        self.bytes(5, values.iter().fold(attribute, |attribute, value| attribute.integer(8, *value)))
    }

    pub fn with_graph(self, name: &str, graph: Self) -> Self {
        self.bytes(5, Self::default().bytes(1, name).bytes(6, graph).integer(20, 5))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The names are parted by spaces, and `_` is one that is left out. An operator may start with its domain and a dot.
pub fn node(operator: &str, inputs: &str, outputs: &str) -> Message {
    let names = |text: &str| {
        text.split_whitespace().map(|name| name.trim_matches('_').to_owned()).collect::<Vec<_>>()
    };
    let (domain, name) = operator.rsplit_once('.').unwrap_or(("", operator));
    Message::default().each(1, names(inputs)).each(2, names(outputs)).bytes(4, name).bytes(7, domain)
}

/// An input or an output. A negative length is free.
pub fn port(name: &str, element: i64, shape: &[i64]) -> Message {
    let dimension = |length: &i64| match length {
        ..0 => Message::default().bytes(2, format!("n{}", -length)),
        _ => Message::default().integer(1, *length),
    };
    let tensor = Message::default()
        .integer(1, element)
        .bytes(2, Message::default().each(1, shape.iter().map(dimension)));
    untyped(name).bytes(2, Message::default().bytes(1, tensor))
}

pub fn untyped(name: &str) -> Message {
    Message::default().bytes(1, name)
}

fn tensor_head(name: &str, element: i64, shape: &[i64]) -> Message {
    shape
        .iter()
        .fold(Message::default(), |tensor, length| tensor.integer(1, *length))
        .integer(2, element)
        .bytes(8, name)
}

pub fn tensor<T: bytemuck::Pod>(name: &str, element: i64, shape: &[i64], data: &[T]) -> Message {
    tensor_head(name, element, shape).bytes(9, bytemuck::cast_slice(data))
}

pub fn external(name: &str, element: i64, shape: &[i64], location: &str, offset: u64) -> Message {
    let entry = |key: &str, value: &str| Message::default().bytes(1, key).bytes(2, value);
    tensor_head(name, element, shape)
        .each(13, [entry("location", location), entry("offset", &offset.to_string())])
        .integer(14, 1)
}

pub fn graph(
    inputs: &[Message],
    initializers: &[Message],
    nodes: &[Message],
    outputs: &[Message],
) -> Message {
    Message::default().each(1, nodes).each(5, initializers).each(11, inputs).each(12, outputs)
}

pub fn model_of_opset(graph: Message, opset: i64) -> Message {
    Message::default().integer(1, 10).bytes(7, graph).bytes(8, Message::default().integer(2, opset))
}

pub fn model(graph: Message) -> Message {
    model_of_opset(graph, 21)
}

/// Adds a function of `x`, which gives `y`, to a model. Nodes call it as `local.NAME`.
pub fn with_function(model: Message, name: &str, nodes: &[Message]) -> Message {
    model.bytes(
        25,
        Message::default().bytes(1, name).bytes(4, "x").bytes(5, "y").each(7, nodes).bytes(10, "local"),
    )
}
