export type Extent = number | readonly number[];
export type Shape = {
    threads: Extent;
    block?: Extent;
    sharedBytes?: number;
} | {
    grid: Extent;
    block: Extent;
    sharedBytes?: number;
};
