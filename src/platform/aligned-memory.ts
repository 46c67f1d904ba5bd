const WASM_PAGE_BYTES = 65_536;

declare const WebAssembly: { Memory: new (size: { initial: number; maximum: number }) => { buffer: ArrayBuffer } };

/**
 * Zeroed memory that direct I/O accepts. WebAssembly memory is the only page-aligned kind that Node offers. Pages
 * cost nothing until they are touched, but each call reserves address space, so callers keep what they get.
 */
export function allocateAligned(bytes: number): Buffer {
  const pages = Math.ceil(bytes / WASM_PAGE_BYTES);
  return Buffer.from(new WebAssembly.Memory({ initial: pages, maximum: pages }).buffer, 0, bytes);
}
