// One small plot over clock hours.

import { resetCanvas, themeColour } from "/web/drawing.js";
import { day, local } from "./text.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [28, 4, 8, 17];
const HOUR_S = 3600;

/** Rounds up to a number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

const short = (value) => `${+value.toFixed(2)}`;

/** Each of `series` has a name, a colour and a value or null for each hour, and may have intervals. */
export class Chart {
  constructor(canvas, hours, { series, hasBars = false, top }) {
    Object.assign(this, { canvas, hours, series, hasBars, ctx: resetCanvas(canvas) });
    this.top = top ?? roundUp(Math.max(hasBars ? 2 : 0.1, ...series.flatMap(({ values }) => values)));
    this.step = (canvas.clientWidth - LEFT - RIGHT) / hours.length;
    this.bottom = canvas.clientHeight - BOTTOM;
    canvas.onpointermove = (event) =>
      (canvas.title = this.describe(Math.floor((event.offsetX - LEFT) / this.step)));
  }

  x(index) {
    return LEFT + index * this.step;
  }

  y(value) {
    return this.bottom - ((this.bottom - TOP) * value) / this.top;
  }

  dateOf(index) {
    return local(this.hours[index].start_time, this.hours[index].utc_offset_s);
  }

  describe(index) {
    if (!this.hours[index]) return "";
    const when = `${day(this.dateOf(index))} ${this.dateOf(index).toISOString().slice(11, 16)}`;
    const values = this.series
      .filter(({ values }) => values[index] !== null)
      .map(({ name, values }) => `${name}: ${short(values[index])}`);
    return [`${when}, ${Math.round(this.hours[index].heard_s / 60)} min heard`, ...values].join("\n");
  }

  draw(changeTimes) {
    this.axes();
    for (const each of this.series) this.hasBars ? this.bars(each) : this.points(each);
    this.ctx.fillStyle = themeColour("bad");
    for (const time of changeTimes) {
      this.ctx.fillRect(this.x((time - this.hours[0].start_time) / HOUR_S), TOP, 1, this.bottom - TOP);
    }
  }

  axes() {
    const { ctx, hours } = this;
    ctx.font = "10.5px system-ui, sans-serif";
    ctx.textAlign = "right";
    for (const value of [0, this.top / 2, this.top]) {
      ctx.fillStyle = themeColour("line");
      ctx.fillRect(LEFT, Math.round(this.y(value)), this.x(hours.length) - LEFT, 1);
      ctx.fillStyle = themeColour("faint");
      ctx.fillText(short(value), LEFT - 4, this.y(value));
    }
    ctx.textAlign = "center";
    const every = [3, 6, 12, 24, 48, 96].find((count) => count * this.step >= 42) ?? 168;
    hours.forEach((_, index) => {
      const date = this.dateOf(index);
      if (Math.floor(date / (1000 * HOUR_S)) % every || this.x(index) > this.canvas.clientWidth - 16) return;
      ctx.fillRect(Math.round(this.x(index)), this.bottom, 1, 4);
      ctx.fillText(
        date.getUTCHours() ? `${date.getUTCHours()}:00` : day(date),
        this.x(index),
        this.bottom + 11,
      );
    });
  }

  /** An hour that was recorded only in part, such as the present one, is paler. */
  bars({ colour, values }) {
    const { ctx, step } = this;
    ctx.fillStyle = colour;
    values.forEach((value, index) => {
      if (value === null) return;
      ctx.globalAlpha = this.hours[index].heard_s < 0.95 * HOUR_S ? 0.45 : 0.9;
      ctx.fillRect(this.x(index + 0.1), this.y(value), 0.8 * step, this.bottom - this.y(value) + 1);
    });
    ctx.globalAlpha = 1;
  }

  points({ colour, values, intervals }) {
    const { ctx, step } = this;
    Object.assign(ctx, { fillStyle: colour, strokeStyle: colour, lineWidth: step > 2 ? 1.3 : 0.7 });
    const line = new Path2D();
    values.forEach((value, index) => {
      if (value === null) return;
      const [x, y] = [this.x(index + 0.5), this.y(value)];
      // No line crosses an hour without song.
      line[(values[index - 1] ?? null) === null ? "moveTo" : "lineTo"](x, y);
      if (intervals) {
        const [low, high] = intervals[index].map((end) => this.y(end));
        ctx.globalAlpha = 0.2;
        ctx.fillRect(this.x(index), high, step, low - high);
        ctx.globalAlpha = 1;
      }
      ctx.beginPath();
      ctx.arc(x, y, Math.min(2, 0.6 + step / 4), 0, 2 * Math.PI);
      ctx.fill();
    });
    ctx.stroke(line);
  }
}
