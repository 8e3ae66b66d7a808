// What the server has said of this visitor, and of the task queues that it covers.

export const session = { user: null, rights: [], task_queues: [], sign_out_url: null };

export const may = (right) => session.rights.includes(right);

/** A task queue is worth naming only beside others. */
export const queueName = (name) => session.task_queues.length > 1 && name;
