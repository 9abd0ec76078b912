// Sends the user's commands, says what became of them, and locks the controls without a token.
import {command} from './api.js';
import {write} from './dom.js';

/** @type {Record<Access, string>} */
const REASONS = {
  control: '',
  needs_token: 'Read-only. To make changes, open the address that “fluorod-ctl page” prints.',
  read_only: 'Read-only: there is no --http-control.',
};

/** @param {Access} access */
export function showAccess(access) {
  write('#access', REASONS[access]);
  for (const controls of document.querySelectorAll('fieldset'))
    controls.disabled = access !== 'control';
}

/**
 * Returns whether it succeeded.
 * @param {object} request @param {string} success
 */
export async function order(request, success) {
  write('#outcome', '');
  try {
    const {warnings = []} = await command(request);
    write('#outcome', [success, ...warnings].join(' Warning: ')).classList.remove('loss');
    return true;
  } catch (error) {
    write('#outcome', `Failed: ${/** @type {Error} */ (error).message}`).classList.add('loss');
    return false;
  }
}
