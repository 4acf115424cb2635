// Drawing a stretch of song on a canvas: labels above, the spectrogram, times below.

import { colourOf } from "./labels.js";

const TOP_KHZ = 12; // as in sound.py
const LABELS_PX = 24;
const TIMES_PX = 18;
const TICKS_S = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10];

export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas, gives it the screen's resolution, and returns a pen that counts in CSS pixels. */
export function freshPen(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}

/** One frame, whose left edge is at `startS`. Draw pictures first, then axes, then syllables. */
export class SongDrawing {
  constructor(canvas, startS, pixelsPerS) {
    this.pen = freshPen(canvas);
    this.startS = startS;
    this.pixelsPerS = pixelsPerS;
    this.width = canvas.clientWidth;
    this.top = LABELS_PX;
    this.bottom = canvas.clientHeight - TIMES_PX;
    this.shade(startS, startS + this.width / pixelsPerS, themed("night"));
  }

  x(timeS) {
    return (timeS - this.startS) * this.pixelsPerS;
  }

  picture(image, fromS, toS) {
    const [left, right] = [fromS, toS].map((timeS) => Math.round(this.x(timeS)));
    this.pen.drawImage(image, left, this.top, right - left, this.bottom - this.top);
  }

  shade(fromS, toS, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(this.x(fromS), this.top, this.x(toS) - this.x(fromS), this.bottom - this.top);
  }

  line(timeS, colour, width = 1) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(Math.round(this.x(timeS) - width / 2), this.top, width, this.bottom - this.top);
  }

  /** Words at the top of a stretch, if there is room for them. */
  note(fromS, toS, text) {
    const { pen } = this;
    const left = Math.max(this.x(fromS) + 8, 56);
    pen.font = "12px system-ui, sans-serif";
    pen.fillStyle = themed("ink");
    if (left + pen.measureText(text).width < this.x(toS)) pen.fillText(text, left, this.top + 12);
  }

  /** `name` words a time; by default it is in seconds. */
  axes(name = (timeS) => `${+timeS.toFixed(2)} s`) {
    const { pen } = this;
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = themed("faint");
    pen.textAlign = "left";
    const stepS = TICKS_S.find((step) => step * this.pixelsPerS >= 80) ?? 60;
    for (let tick = Math.ceil(this.startS / stepS); this.x(tick * stepS) < this.width; tick++) {
      const x = Math.round(this.x(tick * stepS));
      pen.fillRect(x, this.bottom, 1, 6);
      pen.fillText(name(tick * stepS), x + 4, this.bottom + 10);
    }
    Object.assign(pen, { strokeStyle: themed("night"), lineWidth: 4, lineJoin: "round" }); // legible over song
    for (let kHz = 2; kHz < TOP_KHZ; kHz += 2) {
      const y = Math.round(this.bottom - ((this.bottom - this.top) * kHz) / TOP_KHZ);
      pen.fillRect(0, y, 4, 1);
      const text = kHz === TOP_KHZ - 2 ? `${kHz} kHz` : kHz;
      pen.strokeText(text, 7, y);
      pen.fillText(text, 7, y);
    }
  }

  /** A label's box, and its boundaries across the spectrogram. */
  syllable(onsetS, offsetS, label) {
    const { pen } = this;
    const [left, right] = [this.x(onsetS), this.x(offsetS)];
    pen.save();
    pen.globalAlpha = 0.4;
    if (right - left > 10) for (const timeS of [onsetS, offsetS]) this.line(timeS, colourOf(label));
    pen.globalAlpha = 1;
    pen.fillStyle = colourOf(label);
    pen.beginPath();
    pen.roundRect(left, 3, Math.max(1, right - left), LABELS_PX - 5, 3);
    pen.fill();
    pen.clip();
    pen.font = "bold 13px system-ui, sans-serif";
    pen.fillStyle = themed("night");
    pen.textAlign = "left";
    const [from, to] = [Math.max(left, 0), Math.min(right, this.width)];
    const inset = Math.max(1, (to - from - pen.measureText(label).width) / 2);
    if (right - left > 7) pen.fillText(label, from + inset, LABELS_PX / 2 + 1);
    pen.restore();
  }
}
