// Package auth decides who may call which method, and on what.
package auth

import (
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	oldreflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	pb "github.com/purser/purser/proto/purser/v1"
)

// The roles.
const (
	viewer   = "viewer"
	auditor  = "auditor"
	operator = "operator"
	Claimant = "claimant"
	admin    = "admin"
)

// Roles has the name of each.
var Roles = []string{viewer, auditor, operator, Claimant, admin}

// Rule says who may call a method.
type Rule struct {
	roles []string
	// anyone needs no role, only an identity.
	anyone bool
	// whole marks a method that is not about clusters, or is about all. A grant with a selector does not count for it.
	whole bool
	// Writes says that a denial is recorded.
	Writes bool
	// Stateless marks a method that reads nothing of the log, and so works while that is down.
	Stateless bool
}

var (
	viewers   = []string{viewer, auditor, operator, admin}
	auditors  = []string{auditor, admin}
	operators = []string{operator, admin}
	claimants = []string{Claimant, admin}
	admins    = []string{admin}
)

// Rules has every method. One that is missing is denied to all.
var Rules = map[string]Rule{
	pb.AccessService_GetIdentity_FullMethodName: {anyone: true, Stateless: true},

	pb.RevocationService_GetRevocation_FullMethodName:     {roles: viewers},
	pb.RevocationService_ListRevocations_FullMethodName:   {roles: viewers},
	pb.RevocationService_WatchRevocation_FullMethodName:   {roles: viewers},
	pb.RevocationService_PreviewRevocation_FullMethodName: {roles: operators},
	pb.RevocationService_CreateRevocation_FullMethodName:  {roles: operators, Writes: true},
	pb.RevocationService_ForceRevocation_FullMethodName:   {roles: operators, Writes: true},
	pb.RevocationService_CancelRevocation_FullMethodName:  {roles: operators, Writes: true},

	pb.CampaignService_GetCampaign_FullMethodName:    {roles: viewers},
	pb.CampaignService_ListCampaigns_FullMethodName:  {roles: viewers},
	pb.CampaignService_CreateCampaign_FullMethodName: {roles: operators, Writes: true},
	pb.CampaignService_PauseCampaign_FullMethodName:  {roles: operators, Writes: true},
	pb.CampaignService_ResumeCampaign_FullMethodName: {roles: operators, Writes: true},
	pb.CampaignService_ForceCampaign_FullMethodName:  {roles: operators, Writes: true},
	pb.CampaignService_CancelCampaign_FullMethodName: {roles: operators, Writes: true},

	pb.ClassService_ListClasses_FullMethodName:               {roles: viewers},
	pb.CredentialService_IdentifyCertificates_FullMethodName: {roles: operators},
	pb.CredentialService_IssueCredential_FullMethodName:      {roles: admins, Writes: true},

	pb.AccountService_GetAccount_FullMethodName:     {roles: viewers, whole: true},
	pb.AccountService_ListAccounts_FullMethodName:   {roles: viewers, whole: true},
	pb.AccountService_ExportAccounts_FullMethodName: {roles: auditors, whole: true},
	pb.AccountService_ImportAccounts_FullMethodName: {roles: admins, whole: true, Writes: true},
	pb.AccountService_PauseAccount_FullMethodName:   {roles: admins, whole: true, Writes: true},
	pb.AccountService_ResumeAccount_FullMethodName:  {roles: admins, whole: true, Writes: true},
	pb.AccountService_RetryAccount_FullMethodName:   {roles: admins, whole: true, Writes: true},
	pb.AccountService_WaiveQuota_FullMethodName:     {roles: admins, whole: true, Writes: true},
	pb.AccountService_RotateAccount_FullMethodName:  {roles: admins, whole: true, Writes: true},
	pb.AccountService_CloseAccount_FullMethodName:   {roles: admins, whole: true, Writes: true},
	pb.AccountService_DeleteAccount_FullMethodName:  {roles: admins, whole: true, Writes: true},

	pb.PoolService_GetPool_FullMethodName:    {roles: viewers, whole: true},
	pb.PoolService_ListPools_FullMethodName:  {roles: viewers, whole: true},
	pb.PoolService_PausePool_FullMethodName:  {roles: admins, whole: true, Writes: true},
	pb.PoolService_ResumePool_FullMethodName: {roles: admins, whole: true, Writes: true},

	pb.ClaimService_GetClaim_FullMethodName:     {roles: Roles, whole: true},
	pb.ClaimService_ListClaims_FullMethodName:   {roles: Roles, whole: true},
	pb.ClaimService_WatchClaim_FullMethodName:   {roles: Roles, whole: true},
	pb.ClaimService_CreateClaim_FullMethodName:  {roles: claimants, whole: true, Writes: true},
	pb.ClaimService_ReleaseClaim_FullMethodName: {roles: claimants, whole: true, Writes: true},

	pb.AdmissionService_Validate_FullMethodName: {roles: viewers, Stateless: true},

	pb.HistoryService_ReadHistory_FullMethodName: {roles: Roles},
	pb.HistoryService_ListHistory_FullMethodName: {roles: viewers},

	pb.AuditService_GetKey_FullMethodName:        {roles: auditors, Stateless: true},
	pb.AuditService_GetCheckpoint_FullMethodName: {roles: auditors},
	pb.AuditService_ExportReceipt_FullMethodName: {roles: auditors},
	pb.AuditService_ExportLog_FullMethodName:     {roles: auditors, whole: true},
	pb.AuditService_CreateBackup_FullMethodName:  {roles: admins, whole: true, Writes: true},

	healthpb.Health_Check_FullMethodName:                                 {roles: Roles, Stateless: true},
	healthpb.Health_List_FullMethodName:                                  {roles: Roles, Stateless: true},
	healthpb.Health_Watch_FullMethodName:                                 {roles: Roles, Stateless: true},
	reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName:    {roles: Roles, Stateless: true},
	oldreflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName: {roles: Roles, Stateless: true},
}
