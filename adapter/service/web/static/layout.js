// Sizes the tiles so that all are in view, since nobody scrolls a wall screen. If they cannot be, the view scrolls.

// Each size of tile in em, with its gap, and its smallest font in rem. The first that fits is taken.
const SIZES = [
  { size: "large", width: 20, height: 15.5, leastRem: 0.85 },
  { size: "medium", width: 12.5, height: 7, leastRem: 0.85 },
  { size: "small", width: 11, height: 4.25, leastRem: 0.7 },
];
const [LARGE, MEDIUM, SMALL] = SIZES;
const LARGEST_REM = 1.9;
const FEW_BEDS = 12; // so few scroll before they lose their units and causes

// Size the tiles in `view`, and say which size they got and whether all are in view.
export function fitTiles(view, hasTrends) {
  const beds = view.firstChild;
  const count = beds.children.length;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const isOneColumn = getComputedStyle(view).overflowY === "visible";
  const [width, height, scrolled] = [view.offsetWidth, view.offsetHeight, view.scrollTop];

  function apply({ size }, columns, fontPx) {
    beds.className = `${size}-tiles`;
    beds.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
    beds.style.fontSize = `${fontPx}px`;
  }

  function fits(tile) {
    // Only the number of beds and the window decide the columns, so that no bed changes place when a fault comes.
    const fontFor = (columns) =>
      Math.min(width / columns / tile.width, height / Math.ceil(count / columns) / tile.height, LARGEST_REM * rem);
    const choices = Array.from({ length: count }, (_, index) => index + 1);
    const columns = choices.reduce((best, choice) => (fontFor(choice) >= fontFor(best) ? choice : best));
    for (let fontPx = fontFor(columns); fontPx >= tile.leastRem * rem; fontPx *= 0.96) {
      apply(tile, columns, fontPx);
      if (beds.offsetHeight <= height) return true;
    }
    return false;
  }

  const isFew = count <= FEW_BEDS;
  const allowed = SIZES.filter((tile) => (hasTrends || tile !== LARGE) && (!isFew || tile !== SMALL));
  const fitting = !isOneColumn && allowed.find(fits);
  if (fitting) return { size: fitting.size, fits: true };
  const tile = isFew ? LARGE : isOneColumn ? MEDIUM : SMALL;
  apply(tile, Math.max(1, Math.floor(width / (tile.width * rem))), rem);
  view.scrollTop = scrolled; // trying a smaller size has moved it
  return { size: tile.size, fits: false };
}
