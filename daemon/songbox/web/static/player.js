// Plays one clip at a time.

import { request } from "./page.js";

export const MAX_CLIP_S = 60; // media.py has the same limit.

let context = null;
let playing = null;

export function stop() {
  playing?.source?.stop();
  playing = null;
}

export const isPlaying = () => playing !== null;

/** Plays the sound at `url`. `onProgress` gets the seconds played at every frame, and null at the end. */
export async function play(url, onProgress = () => {}) {
  stop();
  const clip = (playing = {});
  try {
    context ??= new AudioContext();
    const buffer = await context.decodeAudioData(await (await request(url)).arrayBuffer());
    if (playing !== clip) return;
    clip.source = new AudioBufferSourceNode(context, { buffer });
    clip.source.connect(context.destination);
    clip.source.start();
    const startS = context.currentTime;
    while (playing === clip && context.currentTime - startS < buffer.duration) {
      onProgress(context.currentTime - startS);
      await new Promise(requestAnimationFrame);
    }
  } finally {
    if (playing === clip) playing = null;
    onProgress(null);
  }
}
