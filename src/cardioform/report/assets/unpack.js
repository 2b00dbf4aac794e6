// The other half of the packing in page.py.

function inflate(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function unpackArray({ shape, step, data }) {
  const bytes = new Uint8Array(await inflate(data).arrayBuffer());
  const whole = new Int16Array(bytes.length / 2), [rows, columns] = shape.slice(-2);
  for (let i = 0, sum = 0; i < whole.length; i++) {
    sum = (i % columns ? sum : 0) + bytes[i] + 256 * bytes[i + whole.length] - 128;
    whole[i] = sum + (i % (rows * columns) >= columns ? whole[i - columns] : 0);
  }
  return Float32Array.from(whole, (value) => value * step);
}
