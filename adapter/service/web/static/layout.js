// Sizes the bed tiles to the window, since nobody scrolls a wall screen.

const FULL_TILE = { width: 26, height: 16.5 }; // in em
const DENSE_TILE = { width: 11.2, height: 4.9 };
const [SMALLEST_REM, LARGEST_REM] = [0.8, 2]; // a tile's font
const VERDICT_REM = 10; // with a few problems
const FOOTER_REM = 3;
const MOST_FULL_ON_PHONE = 12;

export function fillScreen() {
  const beds = document.getElementById("beds");
  const count = beds.children.length;
  if (!count) return;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const smallest = SMALLEST_REM * rem;
  const [width, height] = [beds.clientWidth, innerHeight - (VERDICT_REM + FOOTER_REM) * rem];
  const isPhone = getComputedStyle(document.body).display === "flex";

  // Only the number of beds and the window decide the columns, so that no bed changes place when a fault comes.
  function largest(tile) {
    const most = Math.max(1, Math.floor(width / (tile.width * smallest)));
    const choices = Array.from({ length: most }, (_, index) => {
      const columns = index + 1;
      const byHeight = isPhone ? rem : height / Math.ceil(count / columns) / tile.height;
      return { columns, size: Math.min(width / columns / tile.width, byHeight, LARGEST_REM * rem) };
    });
    return isPhone ? choices.at(-1) : choices.reduce((best, choice) => (choice.size > best.size ? choice : best));
  }

  const isDense = isPhone ? count > MOST_FULL_ON_PHONE : largest(FULL_TILE).size < 1.1 * smallest; // so they can still shrink
  let { columns, size } = largest(isDense ? DENSE_TILE : FULL_TILE);
  beds.classList.toggle("dense", isDense);
  beds.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
  const overflows = () => beds.lastChild.getBoundingClientRect().bottom + scrollY > innerHeight - FOOTER_REM * rem;
  for (; ; size *= 0.95) {
    beds.style.fontSize = `${Math.max(size, smallest)}px`;
    if (isPhone || size <= smallest || !overflows()) return;
  }
}
