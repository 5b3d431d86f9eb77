// The screen Run. The server checks the form for each preview, and says which address stands for it.
// That address never has a sensitive input.

function showErrors(form, state) {
  for (const old of form.querySelectorAll('.run-error')) old.remove();
  for (const field of form.querySelectorAll('[aria-errormessage^=run-error]')) {
    field.removeAttribute('aria-invalid');
    field.removeAttribute('aria-errormessage');
  }
  for (const [i, error] of [...state.children].entries()) {
    const field = form.querySelector(`[name="${CSS.escape(error.dataset.error)}"]`);
    if (!field?.closest('.field')) continue;
    const message = Object.assign(document.createElement('span'), {
      id: 'run-error-' + i, className: 'error run-error', textContent: error.textContent,
    });
    field.setAttribute('aria-invalid', 'true');
    field.setAttribute('aria-errormessage', message.id);
    (field.closest('label') ?? field).after(message);
    field.closest('details')?.setAttribute('open', '');
  }
}

document.addEventListener('muster:load', ({ target }) => {
  const form = document.querySelector('.run-form');
  if (!form) return;
  if (target.id === 'run-watch') return void muster.submit(form, null).catch(() => {});
  const state = document.getElementById('run-state');
  if (!state || !target.contains(state)) return;
  showErrors(form, state);
  // While another page loads, the address bar is already that page's.
  if (target.id === 'main' || !document.body.classList.contains('loading')) {
    history.replaceState(history.state, '', state.dataset.address);
  }
  if (target.id === 'main' && !form.contains(document.activeElement)) {
    scrollTo(0, 0);
    [...form.querySelectorAll('[name=q], [required]')].find((field) => !field.value)?.focus({ preventScroll: true });
  }
});

document.addEventListener('keydown', (event) => {
  const form = event.target.closest('.run-form');
  if (form && event.key === 'Enter' && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit(document.getElementById('run-review'));
  }
  if (!event.target.closest('#run-choose')) return;
  const stops = [...document.querySelectorAll('#run-search [name=search], .run-choice')];
  const at = stops.indexOf(event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || at < 0) return;
  event.preventDefault();
  stops[at + step]?.focus();
});
