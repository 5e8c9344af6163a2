#version 300 es
// One triangle that covers the viewport. Fragments find their place by gl_FragCoord.
void main() {
  gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1);
}
