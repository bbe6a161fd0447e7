/** Reads what `packed` in asc_notebook/views/core/columns.py writes: gzip, in base64. */

export async function unpack(base64: string): Promise<Uint8Array> {
  const packed = Uint8Array.from(atob(base64), character => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export async function unpackText(base64: string): Promise<string> {
  return new TextDecoder().decode(await unpack(base64));
}
