// The list of birds, in a review of several.

import { byId, element, get, post } from "/web/page.js";
import { showMessage } from "./store.js";

let shown = 0;

export async function listBirds() {
  const birds = await get("/api/birds");
  const option = ({ name, has_failed }, place) =>
    element("option", {}, `${name} (${has_failed ? "cannot be opened" : `${place + 1} of ${birds.length}`})`);
  shown = birds.findIndex(({ is_shown }) => is_shown);
  byId("bird").replaceChildren(...birds.map(option));
  byId("bird").selectedIndex = shown;
  byId("bird").hidden = byId("next-bird").hidden = birds.length < 2;
  byId("folder").hidden = birds.length > 1;
}

/** With `or_later`, birds that cannot be opened are passed over. */
export async function showBird(place, or_later = false) {
  showMessage("Opening…");
  await post("/api/bird", { place, or_later }).catch(async (error) => {
    await listBirds();
    throw error;
  });
  history.replaceState(null, "", location.pathname + location.search); // The class was this bird's.
  location.reload();
  await new Promise(() => {}); // Keys that were typed ahead must not run.
}

export const showNextBird = () => showBird(shown + 1, true);
