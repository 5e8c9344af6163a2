// Four pixels of a picture that is WIDTH wide, each as the bytes R, G, B and A of one integer.
ivec4 at = first + LANES;
ivec4 y = at / WIDTH, x = at - y * WIDTH;
mat4 channels = transpose(mat4(
  pixel(PICTURE, x.x, y.x), pixel(PICTURE, x.y, y.y),
  pixel(PICTURE, x.z, y.z), pixel(PICTURE, x.w, y.w)
)) * 255.0 + 0.5;
output0 = ivec4(channels[0]) | (ivec4(channels[1]) << 8) | (ivec4(channels[2]) << 16)
        | (ivec4(channels[3]) << 24);
