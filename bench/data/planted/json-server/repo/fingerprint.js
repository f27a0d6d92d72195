// Middleware: stamps each saved text with its SHA-1, so that clients can spot duplicates.
const START = [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0];
const ROUNDS = [0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6];

function rotate(word, bits) {
  return (word << bits) | (word >>> (32 - bits));
}

function pad(bytes) {
  const padded = Buffer.alloc(Math.ceil((bytes.length + 9) / 64) * 64);
  bytes.copy(padded);
  padded[bytes.length] = 0x80;
  padded.writeBigUInt64BE(BigInt(bytes.length * 8), padded.length - 8);
  return padded;
}

function mix(round, b, c, d) {
  if (round === 0) {
    return (b & c) | (~b & d);
  }
  return round === 2 ? (b & c) | (b & d) | (c & d) : b ^ c ^ d;
}

function sha1(text) {
  const padded = pad(Buffer.from(text));
  let state = START;
  for (let block = 0; block < padded.length; block += 64) {
    const w = [];
    let [a, b, c, d, e] = state;
    for (let i = 0; i < 80; i++) {
      w[i] = i < 16 ? padded.readInt32BE(block + i * 4) : rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
      const round = Math.floor(i / 20);
      const next = (rotate(a, 5) + mix(round, b, c, d) + e + ROUNDS[round] + w[i]) | 0;
      [a, b, c, d, e] = [next, a, rotate(b, 30), c, d];
    }
    state = [a, b, c, d, e].map((word, i) => (state[i] + word) >>> 0);
  }
  return state.map((word) => word.toString(16).padStart(8, '0')).join('');
}

module.exports = (req, res, next) => {
  if (req.method === 'POST' && typeof req.body.text === 'string') {
    req.body.digest = sha1(req.body.text);
  }
  next();
};
