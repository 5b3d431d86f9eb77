// The overview's cards load by themselves, so that a slow one holds up no other.
document.addEventListener('muster:load', (event) => {
  if (event.target.id !== 'main') return;
  for (const region of event.target.querySelectorAll('.overview-region')) {
    // A card that fails to load is marked as out of date, so the live updates try it again.
    window.muster.load(region, region.dataset.src).catch(() => { region.event = 0; });
  }
});
