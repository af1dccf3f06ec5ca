-- Run once, as an administrator. Give each login a password, unless the server trusts it.
create role keeper login createrole createdb;
create role dbt login;
create role alice login;
create role bob login;
grant dbt to keeper;
create database prd_app owner keeper;
