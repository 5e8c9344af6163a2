// One pixel of the canvas, whose rows count from the bottom and whose alpha is premultiplied.
int bytes = ipick(PIXELS, (HEIGHT - 1 - here.y) * WIDTH + here.x);
vec4 colour = vec4((ivec4(bytes) >> (8 * LANES)) & 255) / 255.0;
output0 = vec4(colour.rgb * colour.a, colour.a);
