CREATE TABLE IF NOT EXISTS orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    item TEXT NOT NULL,
    paid_cents INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS tickets (
    order_id INTEGER PRIMARY KEY REFERENCES orders,
    claim TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS parcels (
    order_id INTEGER PRIMARY KEY REFERENCES orders,
    status TEXT NOT NULL,
    days_ago INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS policy (
    id INTEGER PRIMARY KEY,
    return_days INTEGER NOT NULL,
    restocking_percent INTEGER NOT NULL,
    rules TEXT NOT NULL
);
-- Like many payment APIs, this keeps the caller's key and does not refuse a repeat of it.
CREATE TABLE IF NOT EXISTS refunds (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    cents INTEGER NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL,
    key TEXT NOT NULL
);

INSERT OR IGNORE INTO policy VALUES (1, 30, 15,
    'A lost parcel is refunded in full. Within return_days of delivery, a damaged item is refunded in full, and an unwanted one less restocking_percent. Nothing else is refunded, and nothing twice.');

INSERT OR IGNORE INTO orders VALUES
    (1001, 'Mina', 'Glass teapot', 4900),
    (1002, 'Tomás', 'Wool blanket', 12000),
    (1003, 'Wei', 'Desk lamp', 6450),
    (1004, 'Noor', 'Headphones', 18000),
    (1005, 'Sam', 'Chef''s knife', 8900);
INSERT OR IGNORE INTO tickets VALUES
    (1001, 'damaged', 'The teapot arrived with its spout snapped off. Can I have my money back?'),
    (1002, 'unwanted', 'I have had this blanket a few months, and the colour does not suit the room.'),
    (1003, 'not_received', 'It has been weeks, and my lamp has still not come.'),
    (1004, 'unwanted', 'The headphones work, but they pinch. I have sent them back.'),
    (1005, 'damaged', 'The blade was chipped. I wrote about this before, and am asking again.');
INSERT OR IGNORE INTO parcels VALUES
    (1001, 'delivered', 2),
    (1002, 'delivered', 94),
    (1003, 'lost', 12),
    (1004, 'delivered', 9),
    (1005, 'delivered', 6);
INSERT OR IGNORE INTO refunds VALUES (1, 1005, 8900, 'Arrived damaged', 'first-ticket');
