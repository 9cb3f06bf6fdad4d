//! The C++ types of a kernel's parameters, where its symbol is a mangled name.

use super::element::ElementType::{self, *};
use crate::display::demangle;
use crate::ir::{Kernel, Param};

/// A kernel whose name and parameters are longer than this is judged by use alone.
const MAX_DEMANGLED_BYTES: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Declared {
    /// The name does not say, or names a structure.
    Unknown,
    Number(ElementType),
    Pointer {
        target: Target,
        is_const: bool,
    },
}

/// What a pointer is declared to point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Void,
    Number(ElementType),
    /// `__half2` or `__nv_bfloat162`.
    Pair(ElementType),
    /// Such as `float4` or `uint4`, through which kernels move data of any type.
    Vector(ElementType),
    /// A structure, or another pointer.
    Other,
}

/// One for each of the kernel's parameters.
pub(super) fn parameters(kernel: &Kernel) -> Vec<Declared> {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let demangled = demangle(&kernel.symbol, &options, MAX_DEMANGLED_BYTES).unwrap_or_default();
    let names = parameter_list(&demangled);
    // Numba mangles its names too, but passes each array as several parameters.
    if names.len() != kernel.params.len() {
        return vec![Declared::Unknown; kernel.params.len()];
    }
    let parameter = |(name, param): (&&str, &Param)| match parse(name) {
        number @ Declared::Number(element) if element.bytes() == param.layout.size => number,
        pointer @ Declared::Pointer { .. } if param.layout.size == 8 => pointer,
        _ => Declared::Unknown,
    };
    names.iter().zip(&kernel.params).map(parameter).collect()
}

/// The items of the list that ends a name such as `f<(int)1>(float*, Pair<int, int>)`.
fn parameter_list(demangled: &str) -> Vec<&str> {
    let Some(text) = demangled.strip_suffix(')') else { return Vec::new() };
    let mut names = Vec::new();
    let mut end = text.len();
    let mut depth = 0;
    for (at, character) in text.char_indices().rev() {
        match character {
            ',' | '(' if depth == 0 => {
                names.push(text[at + 1..end].trim());
                end = at;
                if character == '(' {
                    names.reverse();
                    return names;
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    Vec::new()
}

fn parse(name: &str) -> Declared {
    let Some(pointed) = unqualified(name).strip_suffix('*') else {
        return number(unqualified(name)).map_or(Declared::Unknown, Declared::Number);
    };
    let bare = unqualified(pointed);
    let target = match bare {
        "void" => Target::Void,
        "__half2" => Target::Pair(Float16),
        "__nv_bfloat162" => Target::Pair(Bfloat16),
        _ => number(bare).map(Target::Number).or(vector(bare).map(Target::Vector)).unwrap_or(Target::Other),
    };
    Declared::Pointer { target, is_const: pointed[bare.len()..].contains("const") }
}

/// The demangler puts qualifiers after their type.
fn unqualified(mut name: &str) -> &str {
    while let Some(shorter) =
        [" const", " volatile", " restrict"].iter().find_map(|word| name.strip_suffix(word))
    {
        name = shorter;
    }
    name
}

fn number(name: &str) -> Option<ElementType> {
    Some(match name {
        "bool" => Bool,
        "char" | "signed char" => Int8,
        "unsigned char" => Uint8,
        "short" => Int16,
        "unsigned short" => Uint16,
        "int" => Int32,
        "unsigned int" => Uint32,
        "long" | "long long" => Int64,
        "unsigned long" | "unsigned long long" => Uint64,
        "__half" | "half" | "_Float16" | "c10::Half" | "cutlass::half_t" => Float16,
        "__nv_bfloat16" | "std::bfloat16_t" | "c10::BFloat16" | "cutlass::bfloat16_t" => Bfloat16,
        "float" => Float32,
        "double" => Float64,
        _ => return None,
    })
}

/// The element of one of CUDA's vector types.
fn vector(name: &str) -> Option<ElementType> {
    Some(match name.strip_suffix(['1', '2', '3', '4'])? {
        "short" | "ushort" => Int16,
        "int" | "uint" => Int32,
        "long" | "ulong" | "longlong" | "ulonglong" => Int64,
        "float" => Float32,
        "double" => Float64,
        _ => return None,
    })
}
