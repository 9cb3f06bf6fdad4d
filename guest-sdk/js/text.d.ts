// `warpbox build` imports these files as their text.

declare module "*.ptx" {
  const text: string;
  export default text;
}

declare module "*.cu" {
  const text: string;
  export default text;
}

declare module "*.cuh" {
  const text: string;
  export default text;
}

declare module "*.txt" {
  const text: string;
  export default text;
}
