// Plays one snippet at a time.

import { request } from "./page.js";

let context = null;
let playing = null;

export function stop() {
  playing?.source?.stop();
  playing = null;
}

export const isPlaying = () => playing !== null;

/** Plays the sound at `url`. `follow` gets the seconds played at every frame, and null at the end. */
export async function play(url, follow = () => {}) {
  stop();
  const own = (playing = {});
  try {
    context ??= new AudioContext();
    const buffer = await context.decodeAudioData(await (await request(url)).arrayBuffer());
    if (playing !== own) return;
    own.source = new AudioBufferSourceNode(context, { buffer });
    own.source.connect(context.destination);
    own.source.start();
    const startS = context.currentTime;
    while (playing === own && context.currentTime - startS < buffer.duration) {
      follow(context.currentTime - startS);
      await new Promise(requestAnimationFrame);
    }
  } finally {
    if (playing === own) playing = null;
    follow(null);
  }
}
