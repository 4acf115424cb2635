// One small plot over clock hours.

import { freshPen, themed } from "/web/song.js";
import { day, local } from "./words.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [28, 4, 8, 17];
const HOUR_S = 3600;

/** The next round number up, whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

const short = (value) => `${+value.toFixed(2)}`;

/** Each of `series` has a name, a colour and a value or null for each hour, and may have intervals. */
export class Chart {
  constructor(canvas, hours, { series, hasBars = false, top }) {
    Object.assign(this, { canvas, hours, series, hasBars, pen: freshPen(canvas) });
    this.top = top ?? roundUp(Math.max(hasBars ? 2 : 0.1, ...series.flatMap(({ values }) => values)));
    this.step = (canvas.clientWidth - LEFT - RIGHT) / hours.length;
    this.floor = canvas.clientHeight - BOTTOM;
    canvas.onpointermove = (event) =>
      (canvas.title = this.describe(Math.floor((event.offsetX - LEFT) / this.step)));
  }

  x(place) {
    return LEFT + place * this.step;
  }

  y(value) {
    return this.floor - ((this.floor - TOP) * value) / this.top;
  }

  dateOf(place) {
    return local(this.hours[place].start_time, this.hours[place].utc_offset_s);
  }

  describe(place) {
    if (!this.hours[place]) return "";
    const when = `${day(this.dateOf(place))} ${this.dateOf(place).toISOString().slice(11, 16)}`;
    const values = this.series
      .filter(({ values }) => values[place] !== null)
      .map(({ name, values }) => `${name}: ${short(values[place])}`);
    return [`${when}, ${Math.round(this.hours[place].heard_s / 60)} min heard`, ...values].join("\n");
  }

  draw(changeTimes) {
    this.axes();
    for (const each of this.series) this.hasBars ? this.bars(each) : this.points(each);
    this.pen.fillStyle = themed("bad");
    for (const time of changeTimes) {
      this.pen.fillRect(this.x((time - this.hours[0].start_time) / HOUR_S), TOP, 1, this.floor - TOP);
    }
  }

  axes() {
    const { pen, hours } = this;
    pen.font = "10.5px system-ui, sans-serif";
    pen.textAlign = "right";
    for (const value of [0, this.top / 2, this.top]) {
      pen.fillStyle = themed("line");
      pen.fillRect(LEFT, Math.round(this.y(value)), this.x(hours.length) - LEFT, 1);
      pen.fillStyle = themed("faint");
      pen.fillText(short(value), LEFT - 4, this.y(value));
    }
    pen.textAlign = "center";
    const every = [3, 6, 12, 24, 48, 96].find((count) => count * this.step >= 42) ?? 168;
    hours.forEach((_, place) => {
      const date = this.dateOf(place);
      if (Math.floor(date / (1000 * HOUR_S)) % every || this.x(place) > this.canvas.clientWidth - 16) return;
      pen.fillRect(Math.round(this.x(place)), this.floor, 1, 4);
      pen.fillText(
        date.getUTCHours() ? `${date.getUTCHours()}:00` : day(date),
        this.x(place),
        this.floor + 11,
      );
    });
  }

  /** An hour that was heard only in part, such as the present one, is paler. */
  bars({ colour, values }) {
    const { pen, step } = this;
    pen.fillStyle = colour;
    values.forEach((value, place) => {
      if (value === null) return;
      pen.globalAlpha = this.hours[place].heard_s < 0.95 * HOUR_S ? 0.45 : 0.9;
      pen.fillRect(this.x(place + 0.1), this.y(value), 0.8 * step, this.floor - this.y(value) + 1);
    });
    pen.globalAlpha = 1;
  }

  points({ colour, values, intervals }) {
    const { pen, step } = this;
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: step > 2 ? 1.3 : 0.7 });
    const line = new Path2D();
    values.forEach((value, place) => {
      if (value === null) return;
      const [x, y] = [this.x(place + 0.5), this.y(value)];
      line[(values[place - 1] ?? null) === null ? "moveTo" : "lineTo"](x, y); // none across hours without song
      if (intervals) {
        const [low, high] = intervals[place].map((end) => this.y(end));
        pen.globalAlpha = 0.2;
        pen.fillRect(this.x(place), high, step, low - high);
        pen.globalAlpha = 1;
      }
      pen.beginPath();
      pen.arc(x, y, Math.min(2, 0.6 + step / 4), 0, 2 * Math.PI);
      pen.fill();
    });
    pen.stroke(line);
  }
}
