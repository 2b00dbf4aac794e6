// Draws shells with the page's one WebGL context, and copies the picture to a panel's own canvas.

const VERTEX_SHADER = `#version 300 es
uniform mat3 view; uniform vec3 zoom; uniform float dotSize, lift;
layout(location = 0) in vec3 position; layout(location = 1) in vec3 normal; layout(location = 2) in vec3 colour;
out vec3 facing, tint;
void main() {
  gl_Position = vec4((position * view + vec3(0, 0, lift)) * zoom, 1);
  gl_PointSize = dotSize; facing = normal * view; tint = colour;
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform vec3 light; uniform bool ghost, dots;
in vec3 facing, tint; out vec4 pixel;
void main() {
  if (dots) { pixel = vec4(0.11, 0.14, 0.19, 1); return; }
  vec3 n = normalize(gl_FrontFacing ? facing : -facing);
  float shine = pow(max(dot(n, normalize(light + vec3(0, 0, 1))), 0.0), 40.0);
  vec3 lit = tint * (0.7 + 0.32 * max(dot(n, light), 0.0)) * (gl_FrontFacing ? 1.0 : 0.85) + 0.1 * shine;
  float opacity = ghost ? 0.14 + 0.55 * pow(1.0 - min(abs(n.z), 1.0), 1.5) : 1.0;
  pixel = vec4(min(lit, 1.0) * opacity, opacity);
}`;

async function makePainter() {
  const gl = document.createElement("canvas").getContext("webgl2");
  if (!gl) throw new Error("this browser has no WebGL");
  const faces = Uint16Array.from(await unpackArray(SHARED.faces));
  const program = gl.createProgram(), buffers = [0, 1, 2].map(() => gl.createBuffer());
  for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  const at = (name) => gl.getUniformLocation(program, name);
  gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
  gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, faces, gl.STATIC_DRAW);
  gl.uniform3fv(at("light"), SHARED.light);
  gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
  for (const feature of [gl.BLEND, gl.DEPTH_TEST, gl.CULL_FACE]) gl.enable(feature);

  function load(...arrays) {
    arrays.forEach((array, slot) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, buffers[slot]);
      gl.bufferData(gl.ARRAY_BUFFER, array, gl.DYNAMIC_DRAW);
      gl.vertexAttribPointer(slot, 3, gl.FLOAT, false, 0, 0);
      gl.enableVertexAttribArray(slot);
    });
  }

  function normalsOf(p) {
    const normals = new Float32Array(p.length);
    for (let face = 0; face < faces.length; face += 3) {
      const a = 3 * faces[face], b = 3 * faces[face + 1], c = 3 * faces[face + 2];
      for (let i = 0; i < 3; i++) {
        const j = (i + 1) % 3, k = (i + 2) % 3;
        const cross = (p[b + j] - p[a + j]) * (p[c + k] - p[a + k]) - (p[b + k] - p[a + k]) * (p[c + j] - p[a + j]);
        normals[a + i] += cross; normals[b + i] += cross; normals[c + i] += cross;
      }
    }
    return normals;
  }

  function drawShell({ positions, colours, ghost, lift }, sides) {
    load(positions, normalsOf(positions), colours);
    gl.uniform1i(at("ghost"), ghost);
    gl.uniform1f(at("lift"), lift);
    for (const hidden of sides) {
      gl.cullFace(hidden);
      gl.drawElements(gl.TRIANGLES, faces.length, gl.UNSIGNED_SHORT, 0);
    }
  }

  return function paint(canvas, shells, dots, view, pixelsPerMm) {
    const { width, height } = canvas;
    if (gl.canvas.width !== width || gl.canvas.height !== height) Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(at("view"), false, view.flat());
    gl.uniform3f(at("zoom"), (2 * pixelsPerMm) / width, (2 * pixelsPerMm) / height, -1 / 500);
    gl.uniform1i(at("dots"), true);
    if (dots) {
      load(dots, dots, dots);
      gl.uniform1f(at("dotSize"), Math.max(1, Math.min(0.7 * pixelsPerMm, 2 * devicePixelRatio)));
      gl.uniform1f(at("lift"), 3 * SHARED.liftMm);
      gl.drawArrays(gl.POINTS, 0, dots.length / 3);
    }
    gl.uniform1i(at("dots"), false);
    for (const shell of shells) if (!shell.ghost) drawShell(shell, [gl.FRONT, gl.BACK]);
    gl.depthMask(false);
    for (const hidden of [gl.FRONT, gl.BACK]) for (const shell of shells) if (shell.ghost) drawShell(shell, [hidden]);
    canvas.getContext("2d").drawImage(gl.canvas, 0, 0);
  };
}
