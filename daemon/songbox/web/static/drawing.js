// Draws song on a canvas: the spectrogram, with labels above it and times below.

import { colourOf } from "./labels.js";

const TOP_KHZ = 12; // media.py has the same limit.
const LABELS_PX = 24;
const TIMES_PX = 18;
const TICKS_S = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10];

export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas, gives it the screen's resolution, and returns a context that counts in CSS pixels. */
export function resetCanvas(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const ctx = canvas.getContext("2d");
  ctx.scale(devicePixelRatio, devicePixelRatio);
  ctx.textBaseline = "middle";
  return ctx;
}

/** One frame, whose left edge is at `startS`. Draw pictures first, then axes, then syllables. */
export class SongDrawing {
  constructor(canvas, startS, pixelsPerS) {
    this.ctx = resetCanvas(canvas);
    this.startS = startS;
    this.pixelsPerS = pixelsPerS;
    this.width = canvas.clientWidth;
    this.top = LABELS_PX;
    this.bottom = canvas.clientHeight - TIMES_PX;
    this.shade(startS, startS + this.width / pixelsPerS, themeColour("silence"));
  }

  x(timeS) {
    return (timeS - this.startS) * this.pixelsPerS;
  }

  picture(image, fromS, toS) {
    const [left, right] = [fromS, toS].map((timeS) => Math.round(this.x(timeS)));
    this.ctx.drawImage(image, left, this.top, right - left, this.bottom - this.top);
  }

  shade(fromS, toS, colour) {
    this.ctx.fillStyle = colour;
    this.ctx.fillRect(this.x(fromS), this.top, this.x(toS) - this.x(fromS), this.bottom - this.top);
  }

  line(timeS, colour, width = 1) {
    this.ctx.fillStyle = colour;
    this.ctx.fillRect(Math.round(this.x(timeS) - width / 2), this.top, width, this.bottom - this.top);
  }

  /** Writes a note at the top of an interval, if it fits. */
  note(fromS, toS, text) {
    const { ctx } = this;
    const left = Math.max(this.x(fromS) + 8, 56);
    ctx.font = "12px system-ui, sans-serif";
    ctx.fillStyle = themeColour("text");
    if (left + ctx.measureText(text).width < this.x(toS)) ctx.fillText(text, left, this.top + 12);
  }

  axes(formatTime = (timeS) => `${+timeS.toFixed(2)} s`) {
    const { ctx } = this;
    ctx.font = "11px system-ui, sans-serif";
    ctx.fillStyle = themeColour("faint");
    ctx.textAlign = "left";
    const stepS = TICKS_S.find((step) => step * this.pixelsPerS >= 80) ?? 60;
    for (let tick = Math.ceil(this.startS / stepS); this.x(tick * stepS) < this.width; tick++) {
      const x = Math.round(this.x(tick * stepS));
      ctx.fillRect(x, this.bottom, 1, 6);
      ctx.fillText(formatTime(tick * stepS), x + 4, this.bottom + 10);
    }
    // An outline keeps the text legible over song.
    Object.assign(ctx, { strokeStyle: themeColour("silence"), lineWidth: 4, lineJoin: "round" });
    for (let kHz = 2; kHz < TOP_KHZ; kHz += 2) {
      const y = Math.round(this.bottom - ((this.bottom - this.top) * kHz) / TOP_KHZ);
      ctx.fillRect(0, y, 4, 1);
      const text = kHz === TOP_KHZ - 2 ? `${kHz} kHz` : kHz;
      ctx.strokeText(text, 7, y);
      ctx.fillText(text, 7, y);
    }
  }

  /** Draws a label's box, and its boundaries across the spectrogram. */
  syllable(onsetS, offsetS, label) {
    const { ctx } = this;
    const [left, right] = [this.x(onsetS), this.x(offsetS)];
    ctx.save();
    ctx.globalAlpha = 0.4;
    if (right - left > 10) for (const timeS of [onsetS, offsetS]) this.line(timeS, colourOf(label));
    ctx.globalAlpha = 1;
    ctx.fillStyle = colourOf(label);
    ctx.beginPath();
    ctx.roundRect(left, 3, Math.max(1, right - left), LABELS_PX - 5, 3);
    ctx.fill();
    ctx.clip();
    ctx.font = "bold 13px system-ui, sans-serif";
    ctx.fillStyle = themeColour("silence");
    ctx.textAlign = "left";
    const [from, to] = [Math.max(left, 0), Math.min(right, this.width)];
    const inset = Math.max(1, (to - from - ctx.measureText(label).width) / 2);
    if (right - left > 7) ctx.fillText(label, from + inset, LABELS_PX / 2 + 1);
    ctx.restore();
  }
}
