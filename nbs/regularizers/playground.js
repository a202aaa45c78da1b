// Draws the figure of playground.ipynb in `root`, for the weights 10^scale * size^spread.
function playground(root, sizes) {
  const BLUE = "#0072B2", GREY = "#555", SIDE = 200, LEFT = 44, TOP = 26;
  const law = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((digit) => Math.log10(1 + 1 / digit));
  const part = (name) => root.querySelector(`[data-part=${name}]`);

  function measure(scale, spread) {
    const logs = sizes.map((size) => scale + spread * Math.log10(size));
    const mantissas = logs.map((log) => log - Math.floor(log)).sort((a, b) => a - b);
    const n = mantissas.length, digits = Array(9).fill(0), bins = Array(20).fill(0);
    let loss = 0;
    mantissas.forEach((u, rank) => {
      loss += (u - rank / (n - 1)) ** 2 / n;
      digits[Math.min(9, Math.floor(10 ** u)) - 1] += 1 / n;
      bins[Math.min(19, Math.floor(20 * u))] += 20 / n;
    });
    const kl = digits.reduce((sum, share, i) => sum + (share && share * Math.log(share / law[i])), 0);
    return { mantissas, digits, bins, loss, kl };
  }

  // Both axes of a panel run from 0 to 1.
  const X = (x) => LEFT + SIDE * x, Y = (y) => TOP + SIDE * (1 - y);
  const text = (x, y, words, more = 'text-anchor="middle"') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;
  const line = (points, style) =>
    `<polyline fill="none" ${style} points="${points.map(([x, y]) => `${X(x)},${Y(y)}`).join(" ")}"/>`;
  const ideal = (points) => line(points, 'stroke="black" stroke-width="1.5" stroke-dasharray="5 3"');
  const bars = (heights) => heights.map((height, i) =>
    `<rect fill="${BLUE}" x="${X(i / heights.length) + 1}" y="${Y(height)}" width="${SIDE / heights.length - 2}"
      height="${SIDE * height}"/>`).join("");

  function panel(name, title, xLabel, xTicks, yLabel, yTop, marks) {
    part(name).innerHTML = marks + line([[0, 1], [0, 0], [1, 0]], `stroke="${GREY}"`)
      + text(X(0.5), 14, title, 'text-anchor="middle" font-weight="600"')
      + xTicks.map(([x, label]) => text(X(x), Y(0) + 15, label)).join("")
      + [0, 0.5, 1].map((y) => text(LEFT - 4, Y(y) + 4, +(y * yTop).toFixed(2), 'text-anchor="end"')).join("")
      + text(X(0.5), Y(0) + 32, xLabel)
      + text(-Y(0.5), 11, yLabel, 'text-anchor="middle" transform="rotate(-90)"');
  }

  function draw() {
    const scale = +part("scale").value, spread = +part("spread").value;
    const { mantissas, digits, bins, loss, kl } = measure(scale, spread);
    const unit = [[0, 0], [0.5, 0.5], [1, 1]], last = mantissas.length - 1;
    const tallest = Math.max(2, Math.ceil(Math.max(...bins) - 1e-9)), top = Math.max(...digits) > 0.6 ? 1 : 0.6;
    panel("mantissas", "Mantissas", "mantissa", unit, "density", tallest,
      bars(bins.map((bin) => bin / tallest)) + ideal([[0, 1 / tallest], [1, 1 / tallest]]));
    panel("digits", "First digits", "digit", law.map((_, i) => [(i + 0.5) / 9, i + 1]), "share", top,
      bars(digits.map((share) => share / top)) + ideal(law.map((share, i) => [(i + 0.5) / 9, share / top])));
    panel("quantiles", "Quantiles", "rank / (N − 1)", unit, "mantissa", 1,
      line(mantissas.map((u, rank) => [rank / last, u]), `stroke="${BLUE}" stroke-width="2.5"`) + ideal(unit));
    part("scale-value").textContent = +(10 ** scale).toPrecision(3);
    part("spread-value").textContent = spread.toFixed(2);
    part("loss").textContent = loss.toPrecision(4);
    part("kl").textContent = kl.toPrecision(4);
  }

  root.addEventListener("input", draw);
  draw();
}
