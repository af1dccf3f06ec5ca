-- Run as the owner of an empty database, who has CREATEROLE.
create role alice login;

create schema raw;
create table raw.customers (id serial primary key, name text, mail varchar(80) unique, birthday date, rank text);
create table raw.orders (id serial primary key, customer_id integer references raw.customers, yen integer);

insert into raw.customers (name, mail, birthday, rank) values
    ('見本 花子', 'hanako@example.jp', '1988-04-12', 'gold'),
    ('例示 太郎', 'taro@example.com', '1975-11-30', 'silver');
insert into raw.orders (customer_id, yen) values (1, 4200), (2, 980);
