import type { ElementType, TypedArray } from "../compute/elements.js";
export type DType = "bool" | "int8" | "uint8" | "int16" | "uint16" | "int32" | "uint32" | "int64" | "uint64" | "float16" | "bfloat16" | "float32" | "float64";
export type Element = {
    dtype: DType;
    /**
     * By which the host knows it.
     */
    code: number;
    kind: "bool" | "signed" | "unsigned" | "real";
    /**
     * What holds its bytes.
     */
    type: ElementType<TypedArray>;
};
