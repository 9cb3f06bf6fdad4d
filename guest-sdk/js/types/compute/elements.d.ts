export type TypedArray = Int8Array | Uint8Array | Uint8ClampedArray | Int16Array | Uint16Array | Int32Array | Uint32Array | BigInt64Array | BigUint64Array | Float16Array | Float32Array | Float64Array;
export type ElementType<T extends TypedArray> = {
    readonly prototype: T;
    readonly BYTES_PER_ELEMENT: number;
    readonly name: string;
};
/**
 * A zeroed typed array that is uploaded where it lies, while others are copied once on the way. Its memory
 * lasts until the program ends, so make it once and reuse it. Its `buffer` holds other things too: mind `byteOffset`.
 * @template {TypedArray} T
 * @param {number} length
 * @param {ElementType<T>} type
 * @returns {T}
 */
export declare function stagingArray<T extends TypedArray>(length: number, type: ElementType<T>): T;
